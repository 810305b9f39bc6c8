package etcdstore

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/holdfast-lock/holdfast/driver"
)

// Leave implements [driver.Store]. For a plain holder that this store has seen,
// it is one transaction.
func (s *Store) Leave(ctx context.Context, req driver.LeaveRequest) (driver.Standing, error) {
	return run(ctx, s, func(c *call) driver.Standing {
		known, _ := s.known.Take(req.Ref)
		return c.leave(req, known)
	})
}

func (c *call) leave(req driver.LeaveRequest, known knownEntry) driver.Standing {
	tag, hasOutcome := entryTag(req.ID), req.Outcome != driver.NoOutcome
	for earlierExpired := false; c.err == nil; known = (knownEntry{}) {
		l := c.ownLine(req.Name, known, hasOutcome)
		i := l.find(tag)
		if hasOutcome || i < 0 {
			c.fail(l.damage)
		}
		standing := l.standing(i)
		switch {
		case standing == driver.Gone && req.Outcome == driver.Done && l.recordIsBy(tag) && l.record.Done:
			return driver.Holding
		case standing == driver.Gone:
			return driver.Gone
		}

		e := l.entries[i]
		ch := change{when: e.same()}
		if hasOutcome && standing == driver.Holding {
			ch.when, ch.then = append(ch.when, c.recordUnchanged(l)), c.finishRecord(req, l, e, earlierExpired)
		}
		value, until := e.entryValue, e.Keep.Lease
		value.Released = true
		if req.DropKeep {
			until = clientv3.NoLease
		}
		switch outcome := c.retire(ch, e.key, value, until); {
		case outcome.applied:
			return standing
		case outcome.leaseGone:
			earlierExpired = req.Outcome == driver.Failed // whose write names no other lease
		}
	}
	return driver.Gone
}

// retire commits a change together with leaving an entry to end with an etcd
// lease. If there is no such lease, or no longer, it deletes the entry. A write
// is the test of that, because a leader can deny a lease that it has yet to apply.
func (c *call) retire(ch change, key string, value entryValue, until clientv3.LeaseID) result {
	if until != clientv3.NoLease {
		put := clientv3.OpPut(key, value.encode(), clientv3.WithLease(until))
		if outcome := c.commit(change{when: ch.when, then: append([]clientv3.Op{put}, ch.then...)}); !outcome.leaseGone {
			return outcome
		}
	}
	// If the missing lease was one that ch itself names, this fails in the same way.
	ch.key, ch.then = key, append(ch.then, clientv3.OpDelete(key))
	return c.commitBatched(ch)
}
