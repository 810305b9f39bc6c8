package lockfence

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Pgx is a *pgxpool.Pool or a *pgx.Conn.
type Pgx interface {
	BeginTx(context.Context, pgx.TxOptions) (pgx.Tx, error)
	pgxSession
}

type pgxSession interface {
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
	QueryRow(context.Context, string, ...any) pgx.Row
}

// DoPgx is [Fence.Do] for pgx.
func (f Fence) DoPgx(ctx context.Context, db Pgx, token int64, work func(pgx.Tx) error) error {
	if err := f.stamp(token, f.onPgx(ctx, db)); err != nil {
		return err
	}
	committing := false
	err := pgx.BeginTxFunc(ctx, db, pgx.TxOptions{}, func(tx pgx.Tx) (err error) {
		if err = work(tx); err == nil {
			err = f.confirm(token, f.onPgx(ctx, tx))
		}
		committing = err == nil
		return err
	})
	if committing { // a commit that failed may have applied
		return err
	}
	return f.explain(err, token, f.onPgx(ctx, db))
}

func (f Fence) onPgx(ctx context.Context, db pgxSession) session {
	return session{
		exec: func(statement string) (int64, error) {
			tag, err := db.Exec(ctx, statement, f.args...)
			return tag.RowsAffected(), err
		},
		count: func(query string, all, stamped *int64) error {
			return db.QueryRow(ctx, query, f.args...).Scan(all, stamped)
		},
	}
}
