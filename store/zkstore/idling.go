package zkstore

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// idling keeps the client library from connecting again after the store has hung up, until
// there is a request. The session may expire meanwhile, which no lock depends on.
type idling struct {
	conn  atomic.Pointer[net.Conn]
	pause atomic.Pointer[pause]

	mu       sync.Mutex
	requests int
}

type pause struct{ begun, over chan struct{} }

// use must surround each request. It accepts nil, for the user's connection.
func (v *servers) use() (done func()) {
	if v == nil {
		return func() {}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.requests++
	if p := v.pause.Swap(nil); p != nil {
		close(p.over)
	}
	return func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.requests--
	}
}

// hangUp holds back requests until the library has noticed, or it would lose them.
func (v *idling) hangUp() {
	v.mu.Lock()
	defer v.mu.Unlock()
	p, conn := &pause{make(chan struct{}), make(chan struct{})}, v.conn.Load()
	if v.requests > 0 || conn == nil || !v.pause.CompareAndSwap(nil, p) {
		return
	}
	_ = (*conn).Close()
	select {
	case <-p.begun:
	case <-time.After(100 * time.Millisecond):
	}
}

func (v *idling) awaitUse() {
	if p := v.pause.Load(); p != nil {
		close(p.begun)
		<-p.over
	}
}
