package redisstore

import (
	"context"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// abortCheck is how often a join on a silent connection looks for its abort.
	abortCheck = 20 * time.Millisecond
	// warmFor is how long after an answer the connection is taken to be up.
	warmFor = time.Second
)

// An abortable is one connection whose reads can be aborted. It lets a lone
// join that may be cancelled run on its caller's goroutine, where a hand-over to
// another would cost more than the round trip to a nearby server.
type abortable struct {
	store  *Store
	client *redis.Client
	taken  atomic.Bool

	// The fields below belong to whoever has taken it.
	answered time.Time
	join     *request // nil unless it can be aborted
}

func newAbortable(s *Store, options redis.Options) *abortable {
	a := &abortable{store: s}
	dial := redis.NewDialer(&options)
	options.PoolSize = 2 // a pool of 1 would stop dialling for a second after one failure
	options.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		wrapped := &abortableConn{Conn: conn, owner: a}
		// go-redis looks at the socket to see whether the server has closed it.
		if socket, ok := conn.(syscall.Conn); ok {
			return checkedConn{wrapped, socket}, nil
		}
		return wrapped, nil
	}
	a.client = redis.NewClient(&options)
	return a
}

// take claims the connection. A join that can be aborted gets it only while it is warm,
// because dialling cannot be aborted.
func (a *abortable) take(join *request) bool {
	if a == nil || !a.taken.CompareAndSwap(false, true) {
		return false
	}
	if join != nil && time.Since(a.answered) > warmFor {
		a.taken.Store(false)
		return false
	}
	a.join = join
	return true
}

func (a *abortable) leave(answered bool) {
	a.join, a.answered = nil, time.Time{}
	if answered {
		a.answered = time.Now()
	}
	a.taken.Store(false)
}

type checkedConn struct {
	*abortableConn
	syscall.Conn
}

type abortableConn struct {
	net.Conn
	owner    *abortable
	deadline time.Time
	given    atomic.Bool // to a goroutine, which will close it
}

func (c *abortableConn) SetReadDeadline(deadline time.Time) error {
	c.deadline = deadline
	return nil
}

func (c *abortableConn) Read(p []byte) (int, error) {
	join := c.owner.join
	for {
		deadline := c.deadline
		if check := time.Now().Add(abortCheck); join != nil && check.Before(deadline) {
			deadline = check
		}
		if err := c.Conn.SetReadDeadline(deadline); err != nil {
			return 0, err
		}
		n, err := c.Conn.Read(p)
		if n > 0 || !isTimeout(err) || deadline.Equal(c.deadline) {
			return n, err
		}
		if join.aborted() || join.ctx.Err() != nil {
			c.giveUp(join)
			return 0, errAborted
		}
	}
}

// giveUp keeps the connection until the first byte of the answer shows that the
// join has been run.
func (c *abortableConn) giveUp(join *request) {
	s, deadline := c.owner.store, c.deadline
	c.given.Store(true)
	closeConn := func() { _ = c.Conn.Close() }
	stop := context.AfterFunc(s.life, closeConn)
	s.holdBackLeave(join.id(), func() {
		defer closeConn()
		defer stop()
		_ = c.Conn.SetReadDeadline(deadline)
		_, _ = c.Conn.Read(make([]byte, 1))
	})
}

func (c *abortableConn) Close() error {
	if c.given.Load() {
		return nil
	}
	return c.Conn.Close()
}
