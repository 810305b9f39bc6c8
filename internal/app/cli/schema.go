//go:build unix

package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/store/mysqlstore"
	"github.com/holdfast-lock/holdfast/store/pgstore"
)

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the SQL that creates the store's table",
		Long:    "Print the SQL that creates the store's table, for a role that may not create it on first use.\nThe server is not contacted.",
		Example: "  holdfast --store postgres://db/shop schema | psql shop",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			url, err := a.namedStore()
			if err != nil {
				return err
			}
			var ddl string
			switch driver.Scheme(url) {
			case "mysql":
				ddl, err = mysqlstore.Schema(url)
			case "postgres", "postgresql":
				ddl, err = pgstore.Schema(url)
			default:
				err = errors.New("only a SQL store has a schema: give --store a mysql:// or postgres:// URL")
			}
			if err != nil {
				return err
			}
			return printLine(strings.TrimSpace(ddl))
		},
	}
}
