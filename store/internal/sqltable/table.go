package sqltable

import (
	"cmp"
	"strings"

	"github.com/holdfast-lock/holdfast/driver"
)

// DefaultTable is the table that a store uses unless told otherwise.
const DefaultTable = "holdfast_locks"

// maxIdentifier leaves room, within PostgreSQL's 63 bytes, for the names that
// are derived from the table's.
const maxIdentifier = 50

// A Table is a checked table name.
type Table struct {
	Schema string // empty for the connection's own
	Name   string
}

// ParseTable reads "table" or "schema.table", and "" as [DefaultTable]. It takes
// no capitals, because servers disagree on whether they make another table.
func ParseTable(text string) (Table, error) {
	parts := strings.Split(cmp.Or(text, DefaultTable), ".")
	for _, part := range parts {
		if len(parts) > 2 || part == "" || len(part) > maxIdentifier || strings.Trim(part, "abcdefghijklmnopqrstuvwxyz0123456789_") != "" {
			return Table{}, driver.Invalidf("%.120q is not a usable table name: write table or schema.table, each of up to %d characters from a-z, 0-9 and _",
				text, maxIdentifier)
		}
	}
	return Table{Schema: strings.Join(parts[:len(parts)-1], ""), Name: parts[len(parts)-1]}, nil
}

// Quoted returns the name with each part between two of quote.
func (t Table) Quoted(quote string) string {
	if t.Schema == "" {
		return quote + t.Name + quote
	}
	return quote + t.Schema + quote + "." + quote + t.Name + quote
}

func (t Table) String() string { return t.Quoted("") }
