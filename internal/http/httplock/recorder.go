package httplock

import (
	"net/http"
	"strconv"
	"sync/atomic"
)

// MaxJudgedBody is how much of a response's body a judge is shown.
const MaxJudgedBody = 1 << 20

// A Response is what a handler wrote.
type Response struct {
	Status    int
	Header    http.Header
	Body      []byte
	Truncated bool // Body is only the start
}

// A recorder passes a response on as it is written, and notes what it was.
type recorder struct {
	http.ResponseWriter
	capture  int  // bytes of the body to note
	drain    bool // hide from the handler that the client has left
	declared atomic.Int32

	response Response
	unsent   int64 // of the Content-Length, if there is one
	// lastByte is held back until the lock is released, so that a client who has
	// the whole response never finds its own lock in the way of its next request.
	lastByte []byte
}

func (r *recorder) noteHeader(status int) {
	if r.response.Status == 0 && (status >= http.StatusOK || status == http.StatusSwitchingProtocols) {
		r.response.Status, r.response.Header = status, r.Header().Clone()
		r.unsent, _ = strconv.ParseInt(r.Header().Get("Content-Length"), 10, 64)
	}
}

func (r *recorder) WriteHeader(status int) {
	r.noteHeader(status)
	r.ResponseWriter.WriteHeader(status)
}

func (r *recorder) Write(data []byte) (int, error) {
	r.noteHeader(http.StatusOK)
	room := r.capture - len(r.response.Body)
	r.response.Body = append(r.response.Body, data[:min(room, len(data))]...)
	r.response.Truncated = r.response.Truncated || len(data) > room

	now := data
	if r.unsent -= int64(len(data)); r.unsent == 0 && len(data) > 0 {
		now, r.lastByte = data[:len(data)-1], []byte{data[len(data)-1]}
	}
	if n, err := r.ResponseWriter.Write(now); err != nil && !r.drain {
		return n, err
	}
	return len(data), nil
}

func (r *recorder) Flush() {
	r.noteHeader(http.StatusOK)
	_ = http.NewResponseController(r.ResponseWriter).Flush()
}

// Unwrap serves [http.ResponseController].
func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func (r *recorder) finish() {
	if r.lastByte != nil {
		_, _ = r.ResponseWriter.Write(r.lastByte)
	}
}
