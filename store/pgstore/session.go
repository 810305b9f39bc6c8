package pgstore

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/holdfast-lock/holdfast/store/internal/sqltable"
)

// rows are a result in text form.
type rows = [][][]byte

// A session is a connection that runs messages of the simple protocol.
type session interface {
	// exec returns the rows of the last statement, once all have committed.
	exec(ctx context.Context, sql string) (rows, error)
	CustomData() map[string]any
	PID() uint32
}

type pgxSession struct{ *pgconn.PgConn }

func (s pgxSession) exec(ctx context.Context, sql string) (rows, error) {
	results, err := s.Exec(ctx, sql).ReadAll()
	if err != nil {
		return nil, err
	}
	return results[len(results)-1].Rows, nil
}

// borrow lends a connection of the pool, and explains the error that use returns.
// It may call use again after an error: see [sqltable.Waits.Retry].
func (d *database) borrow(ctx context.Context, use func(session) error) error {
	return d.waits.Retry(ctx, d.openConnections, func() error { return d.borrowOnce(ctx, use) })
}

func (d *database) openConnections() int {
	if d.sqlPool != nil {
		return d.sqlPool.Stats().OpenConnections
	}
	return int(d.pool.Stat().TotalConns())
}

func (d *database) borrowOnce(ctx context.Context, use func(session) error) error {
	if d.sqlPool != nil {
		return d.borrowFromSQL(ctx, use)
	}
	var inUse, limit int
	if !d.ownsPool {
		stat := d.pool.Stat()
		inUse, limit = int(stat.AcquiredConns()), int(stat.MaxConns())
	}
	var pooled *pgxpool.Conn
	acquire := func() (err error) {
		pooled, err = d.pool.Acquire(ctx)
		return d.explain(err)
	}
	return d.waits.Borrow(inUse, limit, acquire, func() error {
		defer pooled.Release()
		conn := pooled.Conn().PgConn()
		err := d.explain(use(pgxSession{conn}))
		if errors.Is(err, sqltable.ErrReadOnly) {
			_ = conn.Close(ctx)
		}
		return err
	})
}

func (d *database) query(ctx context.Context, sql string) (result rows, _ error) {
	err := d.borrow(ctx, func(conn session) (err error) {
		result, err = run(ctx, conn, sql)
		return err
	})
	return result, err
}

// Statements run with settings of their own. A stricter isolation would only undo
// statements that are right, and the short wait lets a locked table be named within
// a renewal. They go with each message, and so leave the session as it was, until a
// session of the store's own is given them for good.
const (
	messageSettings = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = 100; SET LOCAL row_security = on; "
	sessionSettings = "SET default_transaction_isolation = 'read committed'; SET lock_timeout = 100; SET row_security = on; "
	hasSettings     = "holdfast settings"
)

// run is exec under the store's settings.
func run(ctx context.Context, conn session, sql string) (rows, error) {
	if conn.CustomData()[hasSettings] == nil {
		sql = messageSettings + sql
	}
	return conn.exec(ctx, sql)
}

// isDirect reports whether a connection is a session of its own on the server. A
// pooler makes up the process id that it gives its client, and may run each
// statement in another session, where PREPARE and LISTEN have no effect.
func isDirect(ctx context.Context, conn session) (bool, error) {
	const key = "holdfast direct"
	if direct, known := conn.CustomData()[key].(bool); known {
		return direct, nil
	}
	result, err := run(ctx, conn, "SELECT pg_backend_pid()")
	if err != nil {
		return false, err
	}
	direct := string(result[0][0]) == strconv.FormatUint(uint64(conn.PID()), 10)
	conn.CustomData()[key] = direct
	return direct, nil
}

// A statement is prepared on the connections that use it often and allow it.
// Planning a write takes longer than running it.
type statement struct {
	name   string
	format string // with %[1]s and so on for its arguments
	types  []string
}

// prepareAfter spares a short-lived command the round trips.
const prepareAfter = 4

func newStatement(format string, types ...string) statement {
	sum := sha256.Sum256([]byte(format))
	return statement{name: fmt.Sprintf("holdfast_%x", sum[:12]), format: format, types: types}
}

// text returns the statement with each argument cast to its type.
func (s statement) text(arguments []string) string {
	cast := make([]any, len(arguments))
	for i, argument := range arguments {
		cast[i] = "(" + argument + "::" + s.types[i] + ")"
	}
	return fmt.Sprintf(s.format, cast...)
}

func (s statement) run(ctx context.Context, conn session, ownSession bool, literals []string) (rows, error) {
	prepared, err := s.prepare(ctx, conn, ownSession)
	if err != nil {
		return nil, err
	}
	if !prepared {
		return run(ctx, conn, s.text(literals))
	}
	result, err := run(ctx, conn, "EXECUTE "+s.name+"("+strings.Join(literals, ",")+")")
	if code(err) == pgerrcode.InvalidSQLStatementName { // the pool's owner has reset the session
		delete(conn.CustomData(), s.name)
		return run(ctx, conn, s.text(literals))
	}
	return result, err
}

func (s statement) prepare(ctx context.Context, conn session, ownSession bool) (prepared bool, _ error) {
	uses, _ := conn.CustomData()[s.name].(int)
	if uses > prepareAfter {
		return true, nil
	}
	if uses == prepareAfter {
		if direct, err := isDirect(ctx, conn); err != nil || !direct {
			return false, err
		}
		if ownSession && conn.CustomData()[hasSettings] == nil {
			if _, err := run(ctx, conn, sessionSettings); err != nil {
				return false, err
			}
			conn.CustomData()[hasSettings] = true
		}
		parameters := make([]string, len(s.types))
		for i := range parameters {
			parameters[i] = "$" + strconv.Itoa(i+1)
		}
		if _, err := run(ctx, conn, "PREPARE "+s.name+" AS "+s.text(parameters)); err != nil {
			return false, err
		}
	}
	conn.CustomData()[s.name] = uses + 1
	return uses == prepareAfter, nil
}
