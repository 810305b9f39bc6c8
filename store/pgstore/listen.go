package pgstore

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// quietCheck is how long a silent connection is trusted to be alive.
	quietCheck    = 30 * time.Second
	listenTimeout = 5 * time.Second
)

// channel leaves out the schema, which clients of one table may spell or not.
func (d *database) channel() string { return "holdfast_" + d.table.Name }

func (d *database) Listen(ctx context.Context, ready func(), wake func(string)) error {
	conn, err := d.subscribe(ctx)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	ready()
	for {
		quiet, cancel := context.WithTimeout(ctx, quietCheck)
		notification, err := conn.WaitForNotification(quiet)
		timedOut := quiet.Err() != nil && ctx.Err() == nil
		cancel()
		if notification != nil {
			wake(notification.Payload)
		}
		if timedOut {
			err = requirePrimary(ctx, conn)
		}
		if err != nil {
			return err
		}
	}
}

// requirePrimary fails on a connection that is dead, or whose server was demoted
// and so has no more writes to tell of.
func requirePrimary(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, listenTimeout)
	defer cancel()
	return pgconn.ValidateConnectTargetSessionAttrsReadWrite(ctx, conn.PgConn())
}

// subscribe takes a connection out of the pool and listens on it. It sends no
// LISTEN through a pooler, which would leave someone else's session listening.
func (d *database) subscribe(ctx context.Context) (*pgx.Conn, error) {
	if d.pool == nil {
		return nil, errors.ErrUnsupported
	}
	ctx, cancel := context.WithTimeout(ctx, listenTimeout)
	defer cancel()
	pooled, err := d.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	direct, err := isDirect(ctx, pgxSession{pooled.Conn().PgConn()})
	// With a handler of its own, a connection shows pgx no notifications.
	if err == nil && (!direct || d.pool.Config().ConnConfig.OnNotification != nil) {
		err = errors.ErrUnsupported
	}
	if err != nil {
		pooled.Release()
		return nil, err
	}
	conn := pooled.Hijack()
	if _, err := run(ctx, pgxSession{conn.PgConn()}, `LISTEN "`+d.channel()+`"`); err != nil {
		hangUp(conn)
		return nil, err
	}
	return conn, nil
}

func hangUp(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), 250*time.Millisecond)
	defer cancel()
	_ = conn.Close(ctx)
}
