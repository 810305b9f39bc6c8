//go:build unix

package testserver

import (
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A Fault is what a [Proxy] does to traffic. The zero value does nothing.
//
// A connection that has lost bytes stays silent in that direction for good, as
// TCP never delivers a stream with a hole, and is reset when the fault changes.
type Fault struct {
	Delay        time.Duration // added in each direction
	DropRequests bool
	DropReplies  bool
	// HoldRequests keeps back what clients send on the connections that are
	// open now, and delivers it when the fault changes, even if the client has
	// hung up. New connections work, so a request can arrive after its own
	// clean-up.
	HoldRequests bool
}

// A Proxy forwards a loopback port to a server and injects network faults.
type Proxy struct {
	Addr   string
	bursts atomic.Int64
	bytes  atomic.Int64

	mu     sync.Mutex
	target string
	fault  Fault
	held   chan struct{} // closed when the current fault ends
	links  map[*link]struct{}
}

type link struct {
	client, server net.Conn
	damaged        bool          // guarded by Proxy.mu
	held           chan struct{} // guarded by Proxy.mu
}

type chunk struct {
	data []byte
	due  time.Time
	held chan struct{}
}

// NewProxy starts a proxy in front of a loopback address.
func NewProxy(o Owner, target string) *Proxy {
	o.Helper()
	p := &Proxy{Addr: Addr(Port(o)), target: target, held: make(chan struct{}), links: map[*link]struct{}{}}
	listener, err := net.Listen("tcp", p.Addr)
	if err != nil {
		o.Fatalf("%v", err)
	}
	o.Cleanup(func() {
		_ = listener.Close()
		p.Heal()
		p.Reset()
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client)
		}
	}()
	return p
}

// Set replaces the fault.
func (p *Proxy) Set(fault Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.held)
	p.fault, p.held = fault, make(chan struct{})
	for l := range p.links {
		if l.damaged {
			l.reset()
		}
		if fault.HoldRequests {
			l.held = p.held
		}
	}
}

// Heal ends the fault.
func (p *Proxy) Heal() { p.Set(Fault{}) }

// Reset breaks every open connection.
func (p *Proxy) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.reset()
	}
}

// Redirect breaks every open connection and sends new ones to another server, as
// an address that moves in a failover does.
func (p *Proxy) Redirect(target string) {
	p.mu.Lock()
	p.target = target
	p.mu.Unlock()
	p.Reset()
}

// Connections counts the open connections.
func (p *Proxy) Connections() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.links)
}

// Requests counts the bursts of bytes that clients have sent so far.
func (p *Proxy) Requests() int64 { return p.bursts.Load() }

// Bytes counts what has passed so far, in both directions.
func (p *Proxy) Bytes() int64 { return p.bytes.Load() }

func (l *link) reset() {
	if tcp, ok := l.client.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = l.client.Close()
	_ = l.server.Close()
}

func (p *Proxy) serve(client net.Conn) {
	p.mu.Lock()
	target := p.target
	p.mu.Unlock()
	server, err := net.DialTimeout("tcp", target, 5*time.Second)
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{client: client, server: server}
	p.mu.Lock()
	p.links[l] = struct{}{}
	p.mu.Unlock()

	var pumps sync.WaitGroup
	pumps.Go(func() { p.pump(l, client, server) })
	pumps.Go(func() { p.pump(l, server, client) })
	pumps.Wait()

	p.mu.Lock()
	delete(p.links, l)
	p.mu.Unlock()
}

// pump reads and writes on separate goroutines, so that a delay shifts the
// stream and does not throttle it.
func (p *Proxy) pump(l *link, from, to net.Conn) {
	chunks := make(chan chunk, 1024)
	go func() {
		defer close(chunks)
		buffer := make([]byte, 32<<10)
		for silent := false; ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			p.bytes.Add(int64(n))
			c, dropped := p.judge(l, from == l.client)
			if silent = silent || dropped; !silent {
				c.data = append(c.data, buffer[:n]...)
				chunks <- c
			}
		}
	}()
	for c := range chunks {
		if c.held != nil {
			<-c.held
		}
		sleepUntil(c.due)
		_, _ = to.Write(c.data) // a dead peer ends the other pump, which closes from
	}
	_ = to.Close()
}

// sleepUntil asks the kernel, because Go rounds a short sleep up to a millisecond.
func sleepUntil(due time.Time) {
	for left := time.Until(due); left > 0; left = time.Until(due) {
		_, _ = unix.Select(0, nil, nil, nil, new(unix.NsecToTimeval(left.Nanoseconds())))
	}
}

func (p *Proxy) judge(l *link, isRequest bool) (c chunk, dropped bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.due, dropped = time.Now().Add(p.fault.Delay), p.fault.DropReplies
	if isRequest {
		p.bursts.Add(1)
		c.held, dropped = l.held, p.fault.DropRequests
	}
	// A request counts as its reply's loss, or a test could heal the fault between the two.
	l.damaged = l.damaged || dropped || p.fault.DropReplies
	return c, dropped
}
