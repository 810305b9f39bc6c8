// Package admission bounds the memory that waiting HTTP requests can take.
package admission

import (
	"cmp"
	"sync"

	"github.com/holdfast-lock/holdfast/internal/http/problem"
)

// Limits are those of one process. A zero field takes its default.
type Limits struct {
	MaxBody           int64
	MaxBuffered       int64 // of all bodies together
	MaxWaiters        int
	MaxWaitersPerName int
}

// The defaults.
const (
	DefaultMaxBody           = 1 << 20
	DefaultMaxBuffered       = 128 << 20
	DefaultMaxWaiters        = 10000
	DefaultMaxWaitersPerName = 5000
)

// A Gate enforces limits. It is safe for concurrent use.
type Gate struct {
	limits Limits

	mu       sync.Mutex
	buffered int64
	waiters  int
	byName   map[string]int
}

// NewGate returns a gate.
func NewGate(l Limits) *Gate {
	l.MaxBody = cmp.Or(l.MaxBody, DefaultMaxBody)
	l.MaxBuffered = cmp.Or(l.MaxBuffered, max(DefaultMaxBuffered, 4*l.MaxBody))
	l.MaxWaiters = cmp.Or(l.MaxWaiters, DefaultMaxWaiters)
	l.MaxWaitersPerName = cmp.Or(l.MaxWaitersPerName, DefaultMaxWaitersPerName)
	return &Gate{limits: l, byName: map[string]int{}}
}

// Enter counts a request that is asking for a name, until it calls Leave.
func (g *Gate) Enter(name string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.byName[name] >= g.limits.MaxWaitersPerName:
		return problem.Overloaded.New("%d requests are waiting for this lock already", g.limits.MaxWaitersPerName)
	case g.waiters >= g.limits.MaxWaiters:
		return problem.Overloaded.New("%d requests are waiting for locks already", g.limits.MaxWaiters)
	}
	g.waiters++
	g.byName[name]++
	return nil
}

// Leave undoes Enter.
func (g *Gate) Leave(name string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiters--
	if g.byName[name]--; g.byName[name] == 0 {
		delete(g.byName, name)
	}
}

// reserve takes n bytes of the budget, or returns them if n is negative.
func (g *Gate) reserve(n int64) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if n > 0 && g.buffered+n > g.limits.MaxBuffered {
		return false
	}
	g.buffered += n
	return true
}
