package guard

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-lock/holdfast/internal/http/httplock"
)

// An exchange is a request and its response, which pass unchanged while an observer gets copies.
type exchange struct {
	http.ResponseWriter
	request *http.Request
	copied  *copiedBody

	began    atomic.Pointer[time.Time] // when the last of the request arrived
	answered atomic.Pointer[time.Time] // when the last of the response so far left
	cutShort atomic.Bool               // the application did not read the whole request
	ended    chan struct{}             // the fields below are final
	settled  chan struct{}             // the observer has finished with it

	keepsBody atomic.Bool
	status    int
	header    http.Header
	body      []byte
	whole     bool
}

// newExchange also returns the copy of the request.
func newExchange(w http.ResponseWriter, r *http.Request, keepBody bool) (*exchange, *http.Request) {
	e := &exchange{ResponseWriter: w, request: new(*r), ended: make(chan struct{}), settled: make(chan struct{})}
	e.began.Store(new(time.Now()))
	e.keepsBody.Store(keepBody)
	copied := r.Clone(context.Background())
	if r.ContentLength != 0 {
		e.copied = newCopiedBody(r.Body, r.ContentLength, func() { e.began.Store(new(time.Now())) })
		e.request.Body, copied.Body = e.copied, e.copied.reader()
	}
	return e, copied
}

func (e *exchange) WriteHeader(status int) {
	if e.status == 0 && status >= http.StatusOK {
		e.status, e.header = status, e.Header().Clone()
	}
	e.answered.Store(new(time.Now()))
	e.ResponseWriter.WriteHeader(status)
}

func (e *exchange) Write(data []byte) (int, error) {
	if e.keepsBody.Load() { // one byte more shows that it was cut
		e.body = append(e.body, data[:min(len(data), httplock.MaxJudgedBody+1-len(e.body))]...)
	}
	e.answered.Store(new(time.Now())) // first, since the client may send its next request at once
	return e.ResponseWriter.Write(data)
}

// Unwrap serves [http.ResponseController].
func (e *exchange) Unwrap() http.ResponseWriter { return e.ResponseWriter }

func (e *exchange) ignore() { e.keepsBody.Store(false) }

func (e *exchange) end() {
	if e.copied != nil {
		e.copied.cut(&e.cutShort)
	}
	e.answered.CompareAndSwap(nil, new(time.Now()))
	close(e.ended)
}

// overlaps reports whether each request began before the application had answered the other.
func (e *exchange) overlaps(other *exchange) bool {
	before := func(a, b *exchange) bool {
		answered := b.answered.Load()
		return answered == nil || a.began.Load().Before(*answered)
	}
	return before(e, other) && before(other, e)
}

// playBack waits for the response, and writes what a judge needs of it.
func (e *exchange) playBack(ctx context.Context, w http.ResponseWriter, withBody bool) {
	select {
	case <-e.ended:
	case <-ctx.Done():
		httplock.Declare(ctx, httplock.Unknown)
		return
	}
	if e.status == 0 {
		httplock.Declare(ctx, httplock.Unknown)
		return
	}
	body, encoding := e.body, e.header.Get("Content-Encoding")
	if encoding == "gzip" && withBody && e.whole { // which an enforced route would not have accepted
		if unzipped, err := gzip.NewReader(bytes.NewReader(body)); err == nil {
			if text, err := io.ReadAll(io.LimitReader(unzipped, httplock.MaxJudgedBody+1)); err == nil {
				body, encoding = text, ""
			}
		}
	}
	maps.Copy(w.Header(), http.Header{"Location": e.header["Location"], "Content-Encoding": {encoding}})
	if w.WriteHeader(e.status); withBody {
		_, _ = w.Write(body)
	}
}

// A copiedBody passes a body on, and gives another reader the same bytes.
type copiedBody struct {
	io.ReadCloser
	left    int64 // negative if unknown
	arrived func()

	out  *io.PipeReader
	in   *io.PipeWriter
	once sync.Once
}

func newCopiedBody(body io.ReadCloser, length int64, arrived func()) *copiedBody {
	c := &copiedBody{ReadCloser: body, left: length, arrived: arrived}
	c.out, c.in = io.Pipe()
	return c
}

func (c *copiedBody) reader() io.ReadCloser { return c.out }

func (c *copiedBody) Read(into []byte) (int, error) {
	n, err := c.ReadCloser.Read(into)
	_, _ = c.in.Write(into[:n]) // the other reader does nothing but read until it closes
	if c.left -= int64(n); err == io.EOF || c.left == 0 {
		c.once.Do(func() {
			c.arrived()
			_ = c.in.Close()
		})
	}
	return n, err
}

// cut ends the copy of a body that was not read to its end.
func (c *copiedBody) cut(noted *atomic.Bool) {
	c.once.Do(func() {
		noted.Store(true)
		_ = c.in.CloseWithError(io.ErrUnexpectedEOF)
	})
}
