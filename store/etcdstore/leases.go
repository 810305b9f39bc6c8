package etcdstore

import (
	"context"
	"maps"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// shareFor is the least by which an etcd lease outlasts the request that it
	// was granted for. Later requests share it until that margin is used up,
	// which for a TTL of whole seconds takes one second.
	shareFor = 250 * time.Millisecond
	// grantPatience bounds the wait for another caller's grant, which may hang.
	grantPatience = 250 * time.Millisecond
)

// A leasePool has the newest etcd lease of each length.
type leasePool struct {
	mu        sync.Mutex
	bySeconds map[int64]*pooledLease
}

// A pooledLease is written only before ready is closed.
type pooledLease struct {
	ready  chan struct{}
	asked  time.Time
	id     clientv3.LeaseID // NoLease if the grant failed
	length time.Duration    // as granted
}

// covers also asks the wall clock, as the monotonic one stops while a machine sleeps.
func (l *pooledLease) covers(t time.Time) bool {
	end := l.asked.Add(l.length)
	return l.id != clientv3.NoLease && !end.Before(t) && !end.Round(0).Before(t.Round(0))
}

func leaseSeconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }

// lease returns an etcd lease of the given length that lasts until the given time.
func (c *call) lease(seconds int64, until time.Time) *pooledLease {
	var rejected *pooledLease
	for c.err == nil {
		l, mine := c.leases.next(seconds, rejected)
		if mine {
			defer close(l.ready)
			granted, err := c.client.Grant(c.ctx, seconds)
			if c.err = err; err == nil {
				l.id, l.length = granted.ID, time.Duration(granted.TTL)*time.Second
			}
			return l
		}
		if l.await(c.ctx) && l.covers(until) {
			return l
		}
		rejected, c.err = l, c.ctx.Err()
	}
	return new(pooledLease)
}

// await reports whether the grant has ended in good time.
func (l *pooledLease) await(ctx context.Context) bool {
	select {
	case <-l.ready:
		return true
	default:
	}
	select {
	case <-l.ready:
		return true
	case <-time.After(time.Until(l.asked.Add(grantPatience))):
	case <-ctx.Done():
	}
	return false
}

// next returns the pool's lease of a length. If there is none but rejected, it
// adds one that the caller must have granted.
func (p *leasePool) next(seconds int64, rejected *pooledLease) (l *pooledLease, mine bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l = p.bySeconds[seconds]; l != nil && l != rejected {
		return l, false
	}
	maps.DeleteFunc(p.bySeconds, func(seconds int64, old *pooledLease) bool {
		return time.Since(old.asked) > time.Minute+time.Duration(seconds)*time.Second/startedShare
	})
	l = &pooledLease{ready: make(chan struct{}), asked: time.Now()}
	p.bySeconds[seconds] = l
	return l, true
}

// forget empties the pool, after etcd has said that it does not know a lease.
func (p *leasePool) forget() {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.bySeconds)
}
