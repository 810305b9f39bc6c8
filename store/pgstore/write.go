package pgstore

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/holdfast-lock/holdfast/store/internal/sqltable"
)

// upsert applies writes. An INSERT takes its rows in the order given and finds
// them by the index, where an UPDATE would leave both to the planner.
//
// The first condition skips, without locking the row, a write that is bound to
// fail, and keeps a deleted row from coming back. It sees the statement's
// snapshot, so the second one decides. By then it has the table, and lock_timeout
// becomes [sqltable.RowLockWait].
const upsert = `INSERT INTO {table} AS t (name, version, token, ends, parked_until, state)
SELECT {name}, {version}, {token}, {ends}, {parked}, {state} {source}
WHERE COALESCE((SELECT {expected} FROM {table} t WHERE t.name = {name}), {replaces} = 0)
  AND {now} <@ int8range({from}, {until}, '[]') AND set_config('lock_timeout', '1s', true) <> ''
ON CONFLICT (name) DO UPDATE
SET version = excluded.version, token = excluded.token, ends = excluded.ends, parked_until = excluded.parked_until, state = excluded.state
WHERE {conflict}
RETURNING version, {notify}`

const (
	expected = `CASE WHEN {replaces} = 0 THEN t.ends <= {from} AND t.token < {from} ELSE t.version = {replaces} END`
	// A notifying commit takes a lock that the whole server shares.
	notify = `CASE WHEN {wake} <> '' THEN pg_notify('{channel}', {wake}) END`
)

// A column is one field of a write, as an argument of the statement.
type column struct {
	placeholder, sqlType string
	append               func(text []byte, w *sqltable.Write) []byte
}

func number(placeholder string, field func(*sqltable.Write) int64) column {
	return column{placeholder, "bigint", func(text []byte, w *sqltable.Write) []byte { return strconv.AppendInt(text, field(w), 10) }}
}

var columns = []column{
	number("{version}", func(w *sqltable.Write) int64 { return w.Version }),
	number("{token}", func(w *sqltable.Write) int64 { return w.Token }),
	number("{ends}", func(w *sqltable.Write) int64 { return int64(w.Ends) }),
	number("{parked}", func(w *sqltable.Write) int64 { return int64(w.ParkedUntil) }),
	number("{replaces}", func(w *sqltable.Write) int64 { return w.Replaces }),
	number("{from}", func(w *sqltable.Write) int64 { return int64(w.From) }),
	number("{until}", func(w *sqltable.Write) int64 { return int64(w.Until) }),
	{"{name}", "bytea", func(text []byte, w *sqltable.Write) []byte { return hex.AppendEncode(text, []byte(w.Name)) }},
	{"{state}", "bytea", func(text []byte, w *sqltable.Write) []byte { return hex.AppendEncode(text, w.State) }},
	{"{wake}", "text", func(text []byte, w *sqltable.Write) []byte { return append(text, w.Wake...) }},
}

// writeStatements returns upsert for one write, and for arrays of them.
func (d *database) writeStatements() (one, many statement) {
	// fill puts in the arguments, each with a subscript if there is one.
	fill := func(text, subscript string) string {
		for i, c := range columns {
			text = strings.ReplaceAll(text, c.placeholder, fmt.Sprintf("%%[%d]s%s", i+1, subscript))
		}
		return text
	}
	build := func(suffix, source, inSource, inConflict, inResult string) statement {
		text := strings.NewReplacer(
			"{expected}", expected, "{source}", source,
			"{conflict}", fill(expected+" AND {now} <@ int8range({from}, {until}, '[]')", inConflict),
			"{notify}", fill(notify, inResult),
		).Replace(upsert)
		text = strings.NewReplacer("{table}", d.quotedTable(), "{channel}", d.channel(), "{now}", microseconds("clock_timestamp()")).Replace(text)
		var types []string
		for _, c := range columns {
			types = append(types, c.sqlType+suffix)
		}
		return newStatement(fill(text, inSource), types...)
	}
	// After the SELECT, a row's new version tells which write it is.
	return build("", "", "", "", ""),
		build("[]", "FROM generate_subscripts(%[1]s, 1) i", "[i]", "[array_position(%[1]s, excluded.version)]", "[array_position(%[1]s, version)]")
}

func (d *database) Write(ctx context.Context, writes []sqltable.Write) ([]bool, error) {
	write, appendLiteral := d.writeMany, appendArray
	if len(writes) == 1 {
		write, appendLiteral = d.writeOne, appendScalar
	}
	literals, buffer := make([]string, len(columns)), make([]byte, 0, 512*len(writes))
	for i, c := range columns {
		buffer = appendLiteral(buffer[:0], c, writes)
		literals[i] = string(buffer)
	}

	applied := make([]bool, len(writes))
	err := d.borrow(ctx, func(conn *pgconn.PgConn) error {
		result, err := write.run(ctx, conn, d.ownsPool, literals)
		for _, fields := range result {
			version, _ := strconv.ParseInt(string(fields[0]), 10, 64)
			if i := slices.IndexFunc(writes, func(w sqltable.Write) bool { return w.Version == version }); i >= 0 {
				applied[i] = true
			}
		}
		return err
	})
	return applied, err
}

// Literals hold nothing but letters and digits, so they need no escaping.

func appendScalar(text []byte, c column, writes []sqltable.Write) []byte {
	text = append(text, "$$"...)
	if c.sqlType == "bytea" {
		text = append(text, `\x`...)
	}
	return append(c.append(text, &writes[0]), "$$"...)
}

func appendArray(text []byte, c column, writes []sqltable.Write) []byte {
	text = append(text, "$${"...)
	for i := range writes {
		text = append(text, '"')
		if c.sqlType == "bytea" {
			text = append(text, `\\x`...)
		}
		text = append(c.append(text, &writes[i]), `",`...)
	}
	return append(text[:len(text)-1], "}$$"...)
}
