package mysqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/holdfast-lock/holdfast/store/internal/sqltable"
)

// prepareAfter is the use from which the statements are prepared. A client that
// takes one lock and exits would only lose round trips by it.
const prepareAfter = 32

// loneStatements write one row. Parsing them costs the server more than running
// them, so on the store's own pool they are prepared once they are in regular use.
type loneStatements struct {
	occupying, replacing loneStatement
	uses                 atomic.Int64
}

type loneStatement struct {
	text     string // with a ? for each number or byte string
	prepared atomic.Pointer[sql.Stmt]
}

const inWindow = rowTime + " BETWEEN ? AND ? AND " + mayWrite

func (d *database) initLoneStatements() {
	d.lone.replacing.text = begin("UPDATE", oneRowEach) + d.quotedTable() +
		" SET version=?,token=?,ends=?,parked_until=?,state=? WHERE name=? AND version=? AND " + inWindow
	d.lone.occupying.text = begin("INSERT", oneRowEach) + "INTO " + d.quotedTable() + columns +
		" VALUES (?,?,?,LAST_INSERT_ID(" + inWindow + ")*?,LEAST(ends,?),?)" +
		" ON DUPLICATE KEY UPDATE version=IF(LAST_INSERT_ID(ends<=? AND token<? AND " + inWindow + "),VALUES(version),version)"
	for _, set := range [][2]string{{"token", "VALUES(token)"}, {"ends", "?"}, {"parked_until", "?"}, {"state", "VALUES(state)"}} {
		d.lone.occupying.text += fmt.Sprintf(",%[1]s=IF(LAST_INSERT_ID(),%s,%[1]s)", set[0], set[1])
	}
}

// of returns the statement of a write and its arguments, which are integers and
// byte strings. That for a vacant name is [upsert] for one row.
func (l *loneStatements) of(w sqltable.Write) (*loneStatement, []any) {
	state := w.State
	if state == nil {
		state = []byte{}
	}
	if w.Replaces != 0 {
		return &l.replacing, []any{w.Version, w.Token, w.Ends, w.ParkedUntil, state, []byte(w.Name), w.Replaces, w.From, w.Until}
	}
	return &l.occupying, []any{[]byte(w.Name), w.Version, w.Token, w.From, w.Until, w.Ends, w.ParkedUntil, state,
		w.From, w.From, w.From, w.Until, w.Ends, w.ParkedUntil}
}

// with returns the statement with its arguments written out.
func (s *loneStatement) with(args []any) string {
	var text strings.Builder
	parts := strings.Split(s.text, "?")
	for i, arg := range args {
		format := "%s%d"
		if _, isBytes := arg.([]byte); isBytes {
			format = "%sX'%x'"
		}
		fmt.Fprintf(&text, format, parts[i], arg)
	}
	return text.String() + parts[len(args)]
}

func (d *database) writeLone(ctx context.Context, w sqltable.Write) (result sql.Result, _ error) {
	if d.ownsPool && d.lone.uses.Add(1) == prepareAfter {
		d.prepare(ctx)
	}
	s, args := d.lone.of(w)
	// A prepared statement picks its own connection, so only the text can deal with
	// one that is in a transaction or read-only, or can prepare no more.
	if prepared := s.prepared.Load(); prepared != nil && d.quirks.Load()&staysInTransaction == 0 {
		needsText := false
		err := d.waits.Retry(ctx, d.openConnections, func() (err error) {
			result, err = prepared.ExecContext(ctx, args...)
			err = d.explain(err)
			if needsText = errors.Is(err, sqltable.ErrReadOnly) || number(err) == errTooManyPrepared; needsText {
				return nil
			}
			return err
		})
		if !needsText {
			return result, err
		}
	}
	return d.exec(ctx, s.with(args))
}

// prepare leaves the text in use if a server or proxy will not prepare the
// statements, or answers them differently.
func (d *database) prepare(ctx context.Context) {
	if d.borrow(ctx, func(conn *sql.Conn) error { return d.prove(ctx, conn, true) }) != nil {
		return
	}
	for _, s := range []*loneStatement{&d.lone.occupying, &d.lone.replacing} {
		if prepared, err := d.pool.PrepareContext(ctx, s.text); err == nil {
			s.prepared.Store(prepared)
		}
	}
}
