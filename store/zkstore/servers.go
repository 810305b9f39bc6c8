package zkstore

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
)

// handshakeTimeout bounds a dial, and then the wait for a session. Left alone, the
// client library gives a silent member several session timeouts.
const handshakeTimeout = 2 * time.Second

const (
	// fullCheck is how soon a member hangs up if it has too many connections.
	fullCheck = 200 * time.Millisecond
	// fullFor is how long that is then taken to be the reason.
	fullFor = 10 * time.Second
)

// servers picks and dials members for a connection that the store opened. Unlike
// the library's own [zk.HostProvider] it resolves a host at each dial, so members
// can move, one unknown host is not fatal, and TLS verifies the name as typed.
type servers struct {
	addrs    []string
	tls      *tls.Config // nil for plain connections
	location string
	failure  atomic.Pointer[error] // why there is no session; nil if there is one

	// Only the library's connecting goroutine uses these.
	next, tries int
	previous    net.Conn
	fullAt      time.Time // when a member was last found to have too many connections

	idling
}

func newServers(addrs []string, tlsConfig *tls.Config, location string) *servers {
	return &servers{addrs: addrs, tls: tlsConfig, location: location, next: rand.IntN(len(addrs))}
}

func (v *servers) Init([]string) error { return nil }

func (v *servers) Len() int { return len(v.addrs) }

// Next asks for a pause when every member has failed. One try is spare, because
// learning that the session has expired uses one up.
func (v *servers) Next() (addr string, pause bool) {
	v.next = (v.next + 1) % len(v.addrs)
	if pause = v.tries > len(v.addrs); pause {
		v.tries = 0
	}
	v.tries++
	return v.addrs[v.next], pause
}

func (v *servers) Connected() {
	v.tries = 0
	v.failure.Store(nil)
}

// lastFailure accepts nil, for the user's connection.
func (v *servers) lastFailure() error {
	if v != nil {
		if failure := v.failure.Load(); failure != nil {
			return *failure
		}
	}
	return nil
}

// dial accepts nil, for the user's connection.
func (v *servers) dial(ctx context.Context, addr string) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: handshakeTimeout}
	if v == nil || v.tls == nil {
		return dialer.DialContext(ctx, "tcp", addr)
	}
	return (&tls.Dialer{NetDialer: dialer, Config: v.tls}).DialContext(ctx, "tcp", addr)
}

func (v *servers) dialSession(_, addr string, _ time.Duration) (net.Conn, error) {
	if v.previous != nil {
		_ = v.previous.Close() // the library forgets to when a session has expired
	}
	v.awaitUse()
	conn, err := v.dial(context.Background(), addr)
	if err != nil {
		v.failed(addr, fmt.Errorf("check that it runs at %s, and whether that port needs TLS (%w)", addr, err))
		return nil, err
	}
	v.previous = conn
	v.conn.Store(&conn)
	return &sessionConn{Conn: conn, servers: v, addr: addr}, nil
}

// failed notes why there is no session.
func (v *servers) failed(addr string, err error) {
	if isHangUp(err) && (time.Since(v.fullAt) < fullFor || v.isFull(addr)) {
		err = driver.Overloaded(fmt.Errorf("%s hangs up at once, as it does on a host that has too many connections (maxClientCnxns)", addr))
	}
	v.failure.Store(&err)
}

// isFull tells too many connections from other reasons to hang up, which all
// make a member wait for a request first.
func (v *servers) isFull(addr string) bool {
	conn, err := net.DialTimeout("tcp", addr, handshakeTimeout)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(fullCheck)) // fails only if the read will
	if _, err := conn.Read(make([]byte, 1)); !isHangUp(err) {
		return false
	}
	v.fullAt = time.Now()
	return true
}

func isHangUp(err error) bool { return isAny(err, io.EOF, syscall.ECONNRESET, syscall.EPIPE) }

// A sessionConn bounds its first read, which awaits the session, and notes why
// that failed.
type sessionConn struct {
	net.Conn
	servers *servers
	addr    string
	greeted bool
}

func (c *sessionConn) Read(p []byte) (int, error) {
	if c.greeted {
		return c.Conn.Read(p)
	}
	c.greeted = true
	_ = c.SetReadDeadline(time.Now().Add(handshakeTimeout)) // fails only if the read will
	n, err := c.Conn.Read(p)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		c.servers.failure.Store(new(fmt.Errorf("%s accepts connections but does not answer: check that it is not frozen or overloaded", c.addr)))
	case err != nil:
		c.servers.failed(c.addr, fmt.Errorf("%s hung up: check its quorum, its maxClientCnxns, and whether it needs TLS or a client certificate (%w)", c.addr, err))
	}
	return n, err
}
