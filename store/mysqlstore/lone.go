package mysqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/go-sql-driver/mysql"

	"github.com/holdfast-lock/holdfast/internal/sqlstore"
)

// prepareAfter is the use from which a statement is prepared. A client that takes
// one lock and exits would only lose a round trip by it.
const prepareAfter = 16

// A loneStatement writes one row. Parsing it costs the server more than running
// it, so on the store's own pool it is prepared once it is in regular use.
type loneStatement struct {
	text     string // with a ? for each number or byte string
	uses     atomic.Int64
	prepared atomic.Pointer[sql.Stmt]
}

const inWindow = rowTime + " BETWEEN ? AND ? AND NOT " + readOnly

func (d *database) initLoneStatements() {
	d.replacing.text = "UPDATE " + d.quotedTable() + " SET version=?,token=?,ends=?,parked_until=?,state=? WHERE name=? AND version=? AND " + inWindow
	d.occupying.text = "INSERT INTO " + d.quotedTable() + columns + " VALUES (?,?,?,LAST_INSERT_ID(" + inWindow + ")*?,LEAST(ends,?),?)" +
		" ON DUPLICATE KEY UPDATE version=IF(LAST_INSERT_ID(ends<=? AND token<? AND " + inWindow + "),VALUES(version),version)"
	for _, set := range [][2]string{{"token", "VALUES(token)"}, {"ends", "?"}, {"parked_until", "?"}, {"state", "VALUES(state)"}} {
		d.occupying.text += fmt.Sprintf(",%[1]s=IF(LAST_INSERT_ID(),%s,%[1]s)", set[0], set[1])
	}
}

// replace is for a release or renewal. The version always changes, so the count
// of rows means the same with clientFoundRows.
func (d *database) replace(ctx context.Context, w sqlstore.Write) ([]bool, error) {
	result, err := d.execLone(ctx, &d.replacing, w.Version, w.Token, w.Ends, w.ParkedUntil, notNull(w.State), []byte(w.Name), w.Replaces, w.From, w.Until)
	if err != nil {
		return nil, err
	}
	affected, err := result.RowsAffected()
	return []bool{affected == 1}, err
}

// occupy is upsert for one write to a vacant name.
func (d *database) occupy(ctx context.Context, w sqlstore.Write) (sql.Result, error) {
	return d.execLone(ctx, &d.occupying, []byte(w.Name), w.Version, w.Token, w.From, w.Until, w.Ends, w.ParkedUntil, notNull(w.State),
		w.From, w.From, w.From, w.Until, w.Ends, w.ParkedUntil)
}

func notNull(state []byte) []byte {
	if state == nil {
		return []byte{}
	}
	return state
}

// execLone takes integers and byte strings, as database/sql does.
func (d *database) execLone(ctx context.Context, s *loneStatement, args ...any) (sql.Result, error) {
	if d.ownsPool && s.uses.Add(1) == prepareAfter {
		// A server or proxy that will not prepare it goes on getting the text.
		if prepared, err := d.pool.PrepareContext(ctx, s.text); err == nil {
			s.prepared.Store(prepared)
		}
	}
	if prepared := s.prepared.Load(); prepared != nil {
		result, err := prepared.ExecContext(ctx, args...)
		// Each connection prepares it for itself, and can meet the server's limit.
		if refusal, _ := errors.AsType[*mysql.MySQLError](err); refusal == nil || refusal.Number != errTooManyPrepared {
			return result, d.explain(err)
		}
	}

	var text strings.Builder
	parts := strings.Split(s.text, "?")
	for i, arg := range args {
		format := "%s%d"
		if _, isBytes := arg.([]byte); isBytes {
			format = "%sX'%x'"
		}
		fmt.Fprintf(&text, format, parts[i], arg)
	}
	return d.exec(ctx, text.String()+parts[len(args)])
}
