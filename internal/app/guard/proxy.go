package guard

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/internal/http/httplock"
	"github.com/holdfast-lock/holdfast/internal/http/problem"
	"github.com/holdfast-lock/holdfast/internal/http/reqname"
)

// The headers that tell the application of its lock.
const (
	tokenHeader = "Holdfast-Token"
	nameHeader  = "Holdfast-Name" // percent-encoded
)

// newProxies returns the handlers of requests that are passed through and of those
// that hold a lock.
func newProxies(upstream *url.URL, logger *slog.Logger) (open, guarded http.Handler) {
	transport := &http.Transport{
		DialContext:         (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		DisableCompression:  true,
		MaxIdleConnsPerHost: 256,
		IdleConnTimeout:     2 * time.Second, // below the usual keep-alive timeouts of servers
	}
	reused := &httputil.ReverseProxy{
		Transport:  transport,
		BufferPool: &bufferPool{},
		ErrorLog:   slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
		Rewrite:    func(r *httputil.ProxyRequest) { rewrite(r, upstream) },
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			if !errors.Is(err, context.Canceled) {
				logger.Warn("no answer from the upstream", "method", r.Method, "path", r.URL.Path, "error", err)
			}
			if errors.Is(err, context.DeadlineExceeded) {
				problem.UpstreamTimedOut.New("it may still be working on the request").Write(w)
			} else {
				problem.Upstream.New("the connection to it failed").Write(w)
			}
		},
	}

	// On a reused connection the transport may resend a request, and a close that
	// races the request would leave its outcome unknown. A new one has neither fault.
	fresh, freshTransport := *reused, transport.Clone()
	freshTransport.DisableKeepAlives = true
	fresh.Transport = freshTransport

	open = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex() // a response may begin while its request streams
		w.Header()["Content-Type"] = nil                     // the server would guess one that the application left out
		reused.ServeHTTP(w, r)
	})
	guarded = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		deadline, locked := r.Context().Deadline()
		if !locked { // its idempotency key is optional and absent
			open.ServeHTTP(w, r)
			return
		}
		// Not even a lost lease ends the request: the application would work on
		// regardless, and the keep time covers it until the deadline.
		ctx, cancel := context.WithDeadline(context.WithoutCancel(r.Context()), deadline)
		defer cancel()
		var connected atomic.Bool
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
		_ = http.NewResponseController(w).SetWriteDeadline(deadline.Add(time.Second))

		r = r.WithContext(ctx)
		r.Header = r.Header.Clone()
		r.Header.Del("Upgrade") // a tunnel would outlive its lock
		w.Header()["Content-Type"] = nil
		fresh.ServeHTTP(w, r)
		if !connected.Load() {
			httplock.Declare(ctx, httplock.Failed)
		}
	})
	return open, guarded
}

// rewrite undoes what ReverseProxy does to a request by default, so that the
// application sees it as the client sent it.
func rewrite(r *httputil.ProxyRequest, upstream *url.URL) {
	out := r.Out
	out.URL.Scheme, out.URL.Host, out.URL.RawQuery = upstream.Scheme, upstream.Host, r.In.URL.RawQuery
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, given := r.In.Header[name]; given {
			out.Header[name] = values
		}
	}
	if client, _, err := net.SplitHostPort(r.In.RemoteAddr); err == nil {
		out.Header.Set("X-Forwarded-For", strings.Join(append(out.Header.Values("X-Forwarded-For"), client), ", "))
	}

	// PHP reads Holdfast_Token as Holdfast-Token.
	maps.DeleteFunc(out.Header, func(name string, _ []string) bool { return strings.HasPrefix(reqname.HeaderKey(name), "HOLDFAST_") })
	out.Trailer = nil
	if lease := holdfast.FromContext(out.Context()); lease != nil {
		out.Header.Set(tokenHeader, strconv.FormatInt(lease.Token(), 10))
		out.Header.Set(nameHeader, url.PathEscape(lease.Name()))
	}
}

const bufferSize = 32 << 10

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte {
	if buffer, ok := p.pool.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (p *bufferPool) Put(buffer []byte) { p.pool.Put((*[bufferSize]byte)(buffer)) }
