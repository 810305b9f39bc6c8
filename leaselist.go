package holdfast

import "time"

// A leaseList is the leases of a client that have not ended, newest first. It is a
// list through the leases themselves, which costs less than a map on every lock
// taken. Client.mu guards it.
type leaseList struct{ newest *Lease }

type listLink struct {
	newer, older *Lease
	ticked       bool // a tick has seen the lease
}

func (list *leaseList) add(l *Lease) {
	if l.link.older = list.newest; list.newest != nil {
		list.newest.link.newer = l
	}
	list.newest = l
}

// remove does nothing for a lease that is not listed.
func (list *leaseList) remove(l *Lease) {
	newer, older := l.link.newer, l.link.older
	if newer != nil {
		newer.link.older = older
	} else if list.newest == l {
		list.newest = older
	}
	if older != nil {
		older.link.newer = newer
	}
	l.link = listLink{}
}

func (list *leaseList) all() (leases []*Lease) {
	for l := list.newest; l != nil; l = l.link.older {
		leases = append(leases, l)
	}
	return leases
}

// takeUnticked returns each lease once.
func (list *leaseList) takeUnticked() (leases []*Lease) {
	for l := list.newest; l != nil && !l.link.ticked; l = l.link.older {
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
