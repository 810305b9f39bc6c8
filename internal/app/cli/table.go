//go:build unix

package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/holdfast-lock/holdfast/internal/app/statusrows"
	"github.com/holdfast-lock/holdfast/internal/safetext"
)

// namesPerPage bounds how much of a long list is held back to align its columns.
const namesPerPage = 1000

func writeTable(out io.Writer, all statuses) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer func() { _ = table.Flush() }() // out remembers its own errors
	fmt.Fprintln(table, strings.ToUpper(strings.Join(statusrows.Columns[:], "\t")))
	names := 0
	for status, err := range all {
		if err != nil {
			return err
		}
		for _, row := range statusrows.Of(status) {
			for i, cell := range row {
				row[i] = cmp.Or(safetext.Line(cell), "-")
			}
			fmt.Fprintln(table, strings.Join(row[:], "\t"))
		}
		if names++; names%namesPerPage == 0 {
			_ = table.Flush()
		}
	}
	return nil
}
