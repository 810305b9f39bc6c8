// Package hangup lets a client that only waits, far back in a queue, do without its
// connections between two requests. A crowd of commands would otherwise take them all.
package hangup

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// nearFront is the most turns for which a waiter keeps its connections, to hear of its grant at once.
	nearFront = 6
	// linger lets the requests of one step share a connection.
	linger = 20 * time.Millisecond
	// keepFor is how long a client keeps its connections after it has needed them.
	keepFor = time.Minute
)

// A Policy decides for one client. The zero value never hangs up.
type Policy struct {
	// HangUp closes the connections that are not in use.
	HangUp func()

	neededAt atomic.Int64 // in seconds since 1970
	active   atomic.Bool
	mu       sync.Mutex
	timer    *time.Timer
}

// Need says that the client holds a name, or does anything else than wait.
func (p *Policy) Need(now time.Time) {
	if p.neededAt.Load() != now.Unix() {
		p.neededAt.Store(now.Unix())
	}
	if p.active.Load() {
		p.active.Store(false)
	}
}

// Wait follows a request of a waiter that is so many turns from holding. It reports whether
// the client hangs up, in which case the waiter must poll.
func (p *Policy) Wait(turns int) bool {
	if turns <= nearFront {
		p.Need(time.Now())
		return false
	}
	return p.Pause()
}

// Pause is Wait for a caller that has no place yet.
func (p *Policy) Pause() bool {
	if p.HangUp == nil || time.Since(time.Unix(p.neededAt.Load(), 0)) < keepFor {
		return false
	}
	p.active.Store(true)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		p.timer.Stop()
	}
	p.timer = time.AfterFunc(linger, func() {
		if p.Active() {
			p.HangUp()
		}
	})
	return true
}

// Active reports whether the client is doing without its connections.
func (p *Policy) Active() bool { return p.active.Load() }

// PollPause is for a waiter that has hung up, and has seen no change of hands for so long.
// Each poll costs the server a new connection.
func PollPause(still time.Duration, turns int) time.Duration {
	perTurn := min(max(still/4, 25*time.Millisecond), 100*time.Millisecond)
	return min(perTurn*time.Duration(turns), 5*time.Second)
}
