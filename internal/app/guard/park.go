package guard

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/holdfast-lock/holdfast/internal/app/daemon"
	"github.com/holdfast-lock/holdfast/internal/http/admission"
)

// parkAbove is how many requests may wait inside package http, which keeps 30 KB of buffers
// and stacks for each. Later ones are parked: they keep only their connection.
const parkAbove = 100

// A parking runs the requests that have been taken from package http.
type parking struct {
	running sync.WaitGroup

	mu      sync.Mutex
	waiting map[net.Conn]context.CancelFunc
}

// park calls serve in a goroutine of its own, unless the connection cannot be taken over.
// The request's body must have been read. An observer's exchange ends with the handler, so it cannot be parked.
func (p *parking) park(running context.Context, w http.ResponseWriter, r *http.Request, body *admission.Body, serve func(http.ResponseWriter, *http.Request, *admission.Body)) bool {
	if _, observed := w.(*exchange); observed || r.Method == http.MethodHead {
		return false
	}
	p.running.Add(1) // first, since the server's drain stops waiting at the hijack
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		p.running.Done()
		return false
	}
	// With that value, ReverseProxy reports a response that breaks off by a panic.
	ctx, cancel := context.WithCancel(context.WithValue(running, http.ServerContextKey, r.Context().Value(http.ServerContextKey)))
	r = r.WithContext(ctx)
	r.Body = http.NoBody
	parked, moved := &parkedWriter{conn: conn, canChunk: r.ProtoAtLeast(1, 1)}, body.Move(r)
	p.add(conn, cancel)
	go func() {
		defer func() {
			if failure := recover(); failure != nil && failure != http.ErrAbortHandler { //nolint:errorlint // it is never wrapped
				fmt.Fprintf(os.Stderr, "panic in a parked request: %v\n%s", failure, debug.Stack())
			}
			p.remove(conn)
			cancel()
			_ = conn.Close()
			moved.Free()
			p.running.Done()
		}()
		serve(parked, r, moved)
		parked.finish()
	}()
	return true
}

func (p *parking) add(conn net.Conn, hungUp context.CancelFunc) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiting == nil {
		p.waiting = map[net.Conn]context.CancelFunc{}
		go p.watch()
	}
	p.waiting[conn] = hungUp
}

func (p *parking) remove(conn net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.waiting, conn)
}

var gcSetting sync.Mutex

// watch runs while any request is parked, and ends the waits of clients who have left.
func (p *parking) watch() {
	const thrifty = 10 // the default would double a crowd's memory
	gcSetting.Lock()
	defer gcSetting.Unlock()
	defer debug.SetGCPercent(debug.SetGCPercent(thrifty))
	for range time.Tick(time.Second) {
		p.mu.Lock()
		waiting := maps.Clone(p.waiting)
		if len(waiting) == 0 {
			p.waiting = nil
		}
		p.mu.Unlock()
		if len(waiting) == 0 {
			return
		}
		for conn, hungUp := range waiting {
			if daemon.HungUp(conn) {
				hungUp()
			}
		}
	}
}

// A parkedWriter writes the last response on a connection.
type parkedWriter struct {
	conn     net.Conn
	canChunk bool
	header   http.Header
	body     io.Writer // nil until the header is written
}

func (w *parkedWriter) Header() http.Header {
	if w.header == nil {
		w.header = http.Header{}
	}
	return w.header
}

func (w *parkedWriter) WriteHeader(status int) {
	if w.body != nil || status < http.StatusOK {
		return
	}
	h := w.Header()
	h.Set("Connection", "close")
	h.Del("Trailer")
	w.body = w.conn
	if w.canChunk && h.Get("Content-Length") == "" && status != http.StatusNoContent && status != http.StatusNotModified {
		h.Set("Transfer-Encoding", "chunked")
		w.body = httputil.NewChunkedWriter(w.conn)
	}
	head := bytes.NewBuffer(fmt.Appendf(nil, "HTTP/1.1 %03d %s\r\n", status, http.StatusText(status)))
	_ = h.Write(head)
	_, _ = w.conn.Write(append(head.Bytes(), "\r\n"...))
}

func (w *parkedWriter) Write(data []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return w.body.Write(data)
}

// SetWriteDeadline serves [http.ResponseController].
func (w *parkedWriter) SetWriteDeadline(deadline time.Time) error {
	return w.conn.SetWriteDeadline(deadline)
}

func (w *parkedWriter) finish() {
	if w.body != nil && w.body != io.Writer(w.conn) {
		_, _ = io.WriteString(w.conn, "0\r\n\r\n")
	}
}
