package daemon

import (
	"cmp"
	"context"
	"math"
	"net"
	"net/http"
	"sync"
)

// A Capacity is what the process's limit on open files leaves for callers. Zero means
// that there is no limit.
type Capacity struct {
	Connections int
	// Requests is how many of those may wait for locks or hold them. The others are
	// for renewals, releases, unguarded routes and telling new callers no.
	Requests int
}

// CapacityFor returns the capacity of a server that needs so many descriptors to serve
// one connection.
func CapacityFor(descriptors int) Capacity {
	limit := openFileLimit()
	if limit == 0 {
		return Capacity{}
	}
	spare := min(max(limit/4, 64), 1024) // for the store and for idle connections to an upstream
	connections := max((limit-spare)/descriptors, 8)
	return Capacity{Connections: connections, Requests: connections - connections/4}
}

// A listener leaves connections beyond its capacity in the kernel's queue, where they
// take no descriptor.
type listener struct {
	*net.TCPListener
	server  *http.Server
	places  chan struct{}
	crowded bool

	open context.Context
	stop context.CancelFunc
}

func newListener(plain net.Listener, server *http.Server, connections int) *listener {
	l := &listener{TCPListener: plain.(*net.TCPListener), server: server, places: make(chan struct{}, cmp.Or(connections, math.MaxInt32))}
	l.open, l.stop = context.WithCancel(context.Background())
	return l
}

func (l *listener) Accept() (net.Conn, error) {
	// Idle connections are closed when places run short, and kept again when the crowd has gone.
	if free := cap(l.places) - len(l.places); (free == 0 && !l.crowded) || (l.crowded && free > cap(l.places)/8) {
		l.crowded = !l.crowded
		l.server.SetKeepAlivesEnabled(!l.crowded)
	}
	select {
	case l.places <- struct{}{}:
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
	vacate := sync.OnceFunc(func() { <-l.places })
	accepted, err := l.AcceptTCP()
	if err != nil {
		vacate()
		return nil, err
	}
	return &conn{TCPConn: accepted, vacate: vacate}, nil
}

func (l *listener) Close() error {
	l.stop()
	return l.TCPListener.Close()
}
