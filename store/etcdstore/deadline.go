package etcdstore

import (
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/duration"
)

// startedShare lets a "started" record last longer than asked by one part in this
// many. Every renewal extends that record, and would otherwise leave behind an
// empty etcd lease that can last for weeks.
const startedShare = 64

// A deadline is an etcd lease and what has been promised on the strength of it.
// Its times are on this process's clock and matter only within one call. The zero
// value promises nothing.
type deadline struct {
	lease clientv3.LeaseID
	lasts time.Time // the lease does not end before this
	owed  time.Time // nobody counts on it after this
}

func (d deadline) promise() promise {
	return promise{Lease: d.lease, Millis: int64((time.Until(d.owed) + time.Millisecond - 1) / time.Millisecond)}
}

// newDeadline returns a deadline at least d from now, on a lease of d + margin.
func (c *call) newDeadline(d, margin time.Duration) deadline {
	owed := time.Now().Add(d)
	return c.lease(leaseSeconds(d+margin), owed).deadline(owed)
}

// newExpiry is newDeadline for a TTL, which etcd may not lengthen as it pleases.
func (c *call) newExpiry(ttl time.Duration) deadline {
	owed, seconds := time.Now().Add(ttl), leaseSeconds(ttl+shareFor)
	l := c.lease(seconds, owed)
	if l.length > time.Duration(seconds)*time.Second {
		c.fail(driver.Refuse(fmt.Errorf("etcd at %s cannot give a TTL of %s, because its election timeout makes every lease last %s: use a TTL of %s or more, or lower --election-timeout",
			c.location, duration.Format(ttl), duration.Format(l.length), duration.Format(l.length-time.Second))))
	}
	return l.deadline(owed)
}

func (l *pooledLease) deadline(owed time.Time) deadline {
	return deadline{lease: l.id, lasts: l.asked.Add(l.length), owed: owed}
}

var errLeaseUnsettled = errors.New("etcd has the key but not its lease, which is just ending or just beginning")

// readDeadline asks etcd what is left of a promise stored in a key that is
// attached to the given lease.
func (c *call) readDeadline(p promise, attached clientv3.LeaseID) deadline {
	if p.Lease == clientv3.NoLease {
		return deadline{}
	}
	sent := time.Now()
	if left := c.timeLeft(p.Lease); left >= 0 {
		return deadline{lease: p.Lease, lasts: sent.Add(left), owed: time.Now().Add(min(left+time.Second, p.length()))}
	}
	if p.Lease == attached {
		// A leader that is behind in applying its log denies a new lease too.
		c.fail(errLeaseUnsettled)
	}
	return deadline{}
}

// timeLeft is rounded down to seconds, and negative for an unknown lease.
func (c *call) timeLeft(id clientv3.LeaseID) time.Duration {
	if c.err != nil {
		return 0
	}
	reply, err := c.client.TimeToLive(c.ctx, id)
	if c.err = err; err != nil {
		return 0
	}
	// A member that is taking over as leader reports that leases never end.
	return time.Duration(min(reply.TTL, reply.GrantedTTL)) * time.Second
}

// extend returns a deadline that keeps both an old promise and a new one, which
// was made for the length d after the old one had been read.
func (c *call) extend(old promise, attached clientv3.LeaseID, fresh deadline, d time.Duration) deadline {
	if old.length() <= d {
		return fresh
	}
	return c.cover(fresh, c.readDeadline(old, attached))
}

// cover returns a deadline that keeps what is owed on both a and b.
func (c *call) cover(a, b deadline) deadline {
	owed := a.owed
	if b.owed.After(owed) {
		owed = b.owed
	}
	switch {
	case a.lease == b.lease || !a.lasts.Before(b.owed):
		return deadline{lease: a.lease, lasts: a.lasts, owed: owed}
	case !b.lasts.Before(a.owed):
		return deadline{lease: b.lease, lasts: b.lasts, owed: owed}
	default:
		// They are within a second, and etcd does not say which ends first.
		return c.newDeadline(time.Until(owed), shareFor)
	}
}
