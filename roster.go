package holdfast

import "time"

// A roster is the leases of a client that have not ended, newest first. It is a
// list through the leases themselves, which costs less than a map on every lock
// taken. Client.mu guards it.
type roster struct{ newest *Lease }

type rosterLink struct {
	newer, older *Lease
	ticked       bool // a tick has seen the lease
}

func (r *roster) add(l *Lease) {
	if l.link.older = r.newest; r.newest != nil {
		r.newest.link.newer = l
	}
	r.newest = l
}

// remove does nothing for a lease that is not listed.
func (r *roster) remove(l *Lease) {
	newer, older := l.link.newer, l.link.older
	if newer != nil {
		newer.link.older = older
	} else if r.newest == l {
		r.newest = older
	}
	if older != nil {
		older.link.newer = newer
	}
	l.link = rosterLink{}
}

func (r *roster) all() (leases []*Lease) {
	for l := r.newest; l != nil; l = l.link.older {
		leases = append(leases, l)
	}
	return leases
}

// takeUnticked returns each lease once.
func (r *roster) takeUnticked() (leases []*Lease) {
	for l := r.newest; l != nil && !l.link.ticked; l = l.link.older {
		l.link.ticked = true
		leases = append(leases, l)
	}
	return leases
}

// A client ticks while it has leases. The tick sets the timers of those that are
// new, so that the many which end sooner never need one, and sets all timers
// again if the machine has slept.
const tickPeriod = 200 * time.Millisecond

// scheduleTick needs c.mu.
func (c *Client) scheduleTick() {
	began := time.Now()
	c.tick = time.AfterFunc(tickPeriod, func() { c.onTick(began) })
}

func (c *Client) onTick(scheduled time.Time) {
	c.mu.Lock()
	leases := c.leases.takeUnticked()
	if sleptSince(scheduled) {
		leases = c.leases.all()
	}
	c.tick = nil
	if c.leases.newest != nil && !c.closed {
		c.scheduleTick()
	}
	c.mu.Unlock()

	for _, l := range leases {
		l.mu.Lock()
		l.renewal.awaitsTick = false
		l.schedule()
		l.mu.Unlock()
	}
}
