// Package lockfence refuses the write of a holder that was paused past its lease.
//
// Give the table a column "token BIGINT". A holder stamps its row with its lease's token
// before it reads, which disowns every earlier holder, and its transaction commits only if
// the row still has that stamp:
//
//	coupon := lockfence.Row("coupons", "code = $1", code)
//	err := coupon.Do(ctx, db, lease.Token(), func(tx *sql.Tx) error { return redeem(tx, code) })
//
// It works on PostgreSQL, MySQL and SQLite, wherever the lock is kept.
package lockfence

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"sync"

	"github.com/holdfast-lock/holdfast"
)

var (
	// ErrFenced means that a later holder has stamped the row, and that nothing was
	// committed. It matches [holdfast.ErrLost].
	ErrFenced = fmt.Errorf("%w: a later holder has stamped the row", holdfast.ErrLost)
	// ErrNoRow means that no row matches the condition.
	ErrNoRow = errors.New("there is no row to stamp")
)

// A Fence is the rows that one lock protects.
type Fence struct {
	table, column, where string
	args                 []any // as database/sql takes them
}

// Row returns the fence of the rows that match a condition, in your driver's own
// placeholders. The table and the condition are SQL, so never make them from input.
func Row(table, where string, args ...any) Fence {
	return Fence{table: table, column: "token", where: where, args: args}
}

// Column names the column with the stamp, in place of "token".
func (f Fence) Column(name string) Fence {
	f.column = name
	return f
}

// Do is [Fence.Stamp] and then [Fence.Commit].
func (f Fence) Do(ctx context.Context, db *sql.DB, token int64, work func(*sql.Tx) error) error {
	if err := f.Stamp(ctx, db, token); err != nil {
		return err
	}
	return f.Commit(ctx, db, token, work)
}

// Stamp disowns every earlier holder. Call it before the first read, if slow work should
// come between that and the transaction.
func (f Fence) Stamp(ctx context.Context, db *sql.DB, token int64) error {
	return f.stamp(token, f.onSQL(ctx, db))
}

// Commit runs work in a transaction, and commits only if the rows still have the stamp. Work
// must not delete them or make them stop matching the condition.
func (f Fence) Commit(ctx context.Context, db *sql.DB, token int64, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err = work(tx); err == nil {
		err = f.confirm(token, f.onSQL(ctx, tx))
	}
	if err != nil {
		_ = tx.Rollback()
		return f.explain(err, token, f.onSQL(ctx, db))
	}
	return tx.Commit()
}

// A session runs statements that take the condition's arguments.
type session struct {
	exec  func(statement string) (changed int64, err error)
	count func(query string, all, stamped *int64) error
}

func (f Fence) onSQL(ctx context.Context, db interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryRowContext(context.Context, string, ...any) *sql.Row
},
) session {
	return session{
		exec: func(statement string) (int64, error) {
			result, err := db.ExecContext(ctx, statement, f.args...)
			if err != nil {
				return 0, err
			}
			return result.RowsAffected()
		},
		count: func(query string, all, stamped *int64) error {
			return db.QueryRowContext(ctx, query, f.args...).Scan(all, stamped)
		},
	}
}

var identifier = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("^([\\w.]|\"[^\"]+\"|`[^`]+`)+$") })

func (f Fence) check(token int64) error {
	if token <= 0 || f.where == "" || !identifier().MatchString(f.table) || !identifier().MatchString(f.column) {
		return fmt.Errorf("%w: a fence needs a lease's token, the names of a table and a column, and a condition", holdfast.ErrInvalid)
	}
	return nil
}

func (f Fence) set(s session, to int64, when string) (int64, error) {
	return s.exec(fmt.Sprintf("UPDATE %s SET %s = %d WHERE (%s) AND (%s)", f.table, f.column, to, f.where, when))
}

// stamp commits by itself. Inside the transaction it would lock the row, so that a paused
// holder blocked its successor, and a rollback would undo it.
func (f Fence) stamp(token int64, s session) error {
	if err := f.check(token); err != nil {
		return err
	}
	if _, err := f.set(s, token, fmt.Sprintf("%[1]s < %[2]d OR %[1]s IS NULL", f.column, token)); err != nil {
		return err
	}
	_, err := f.countStamped(token, s)
	return err
}

// countStamped returns how many rows there are, if they all have the stamp.
func (f Fence) countStamped(token int64, s session) (all int64, _ error) {
	var stamped int64
	err := s.count(fmt.Sprintf("SELECT count(*), count(CASE WHEN %s = %d THEN 1 END) FROM %s WHERE %s", f.column, token, f.table, f.where), &all, &stamped)
	switch {
	case err != nil:
		return 0, err
	case all == 0:
		return 0, ErrNoRow
	case stamped < all:
		return 0, ErrFenced
	}
	return all, nil
}

// confirm locks the rows until the commit. It changes the stamp and changes it back, since a
// read may see an old snapshot, and MySQL does not count a row that an update leaves as it was.
func (f Fence) confirm(token int64, s session) error {
	if err := f.check(token); err != nil {
		return err
	}
	all, err := f.countStamped(token, s)
	for _, step := range [][2]int64{{token, token + 1}, {token + 1, token}} {
		if err != nil {
			return err
		}
		var changed int64
		if changed, err = f.set(s, step[1], fmt.Sprintf("%s = %d", f.column, step[0])); err == nil && changed != all {
			return ErrFenced
		}
	}
	return err
}

// explain adds the cause where a later stamp made the database itself refuse the transaction.
func (f Fence) explain(err error, token int64, outside session) error {
	if !errors.Is(err, ErrFenced) && f.check(token) == nil {
		if _, stamp := f.countStamped(token, outside); errors.Is(stamp, ErrFenced) {
			return errors.Join(ErrFenced, err)
		}
	}
	return err
}
