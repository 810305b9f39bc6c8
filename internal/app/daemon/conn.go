package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"
)

// Listen opens a port whose connections notice within seconds that the other
// machine has gone.
func Listen(ctx context.Context, address string) (net.Listener, error) {
	config := net.ListenConfig{KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: time.Second, Count: 5}}
	return config.Listen(ctx, "tcp", address)
}

// LimitSilence makes a request's connection fail as soon while it is written to as
// while it is idle. Keep-alive probes stop when data is unacknowledged.
func LimitSilence(ctx context.Context) {
	if c, _ := ctx.Value(connKey{}).(*conn); c != nil {
		if raw, err := c.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { limitUnacknowledged(fd, 10*time.Second) })
		}
	}
}

// CutOff reports whether a request's connection failed with no word from the other
// end, which may therefore still be running. Package http ends the request's context
// for that as it does for a hang-up.
func CutOff(ctx context.Context) bool {
	c, _ := ctx.Value(connKey{}).(*conn)
	return c != nil && c.cutOff.Load()
}

type conn struct {
	*net.TCPConn
	cutOff atomic.Bool
	vacate func() // gives its place to the next connection
}

func (c *conn) Close() error {
	defer c.vacate()
	return c.TCPConn.Close()
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	if isNetworkFailure(err) {
		c.cutOff.Store(true)
	}
	return n, err
}

// Write counts its deadline too. That of a read is how package http interrupts it.
func (c *conn) Write(p []byte) (int, error) {
	n, err := c.TCPConn.Write(p)
	if isNetworkFailure(err) || errors.Is(err, os.ErrDeadlineExceeded) {
		c.cutOff.Store(true)
	}
	return n, err
}

func isNetworkFailure(err error) bool {
	errno, ok := errors.AsType[syscall.Errno](err)
	return ok && errno != syscall.ECONNRESET && errno != syscall.EPIPE
}

type connKey struct{}

func withConn(ctx context.Context, c net.Conn) context.Context {
	if secured, ok := c.(*tls.Conn); ok {
		c = secured.NetConn()
	}
	return context.WithValue(ctx, connKey{}, c)
}
