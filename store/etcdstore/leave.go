package etcdstore

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/holdfast-lock/holdfast/driver"
)

// Leave implements [driver.Store]. For a plain holder that this store has seen,
// it is one transaction.
func (s *Store) Leave(ctx context.Context, req driver.LeaveRequest) (driver.Standing, error) {
	return call(ctx, s, func(ctx context.Context) (driver.Standing, error) {
		known, _ := s.known.Take(req.Ref)
		return s.leave(ctx, req, known)
	})
}

func (s *Store) leave(ctx context.Context, req driver.LeaveRequest, known knownEntry) (driver.Standing, error) {
	tag, hasOutcome := entryTag(req.ID), req.Outcome != driver.NoOutcome
	for earlierExpired := false; ; known = (knownEntry{}) {
		l, err := s.ownLine(ctx, req.Name, known, hasOutcome)
		if err != nil {
			return driver.Gone, err
		}
		i := l.find(tag)
		standing := l.standing(i)
		switch {
		case l.damage != nil && (hasOutcome || i < 0):
			return driver.Gone, l.damage
		case standing == driver.Gone && req.Outcome == driver.Done && l.recordIsBy(tag) && l.record.Done:
			return driver.Holding, nil
		case standing == driver.Gone:
			return driver.Gone, nil
		}

		if earlierExpired && l.record != nil {
			l = new(*l)
			l.record = new(*l.record)
			l.record.Earlier = nil
		}
		e := l.entries[i]
		c := change{when: e.same()}
		if hasOutcome && standing == driver.Holding {
			c.when = append(c.when, s.recordUnchanged(l))
			if c.then, err = s.finishRecord(ctx, req, l, e); err != nil {
				return driver.Gone, err
			}
		}
		value, until := e.entryValue, e.Keep.Lease
		value.Released = true
		if req.DropKeep {
			until = clientv3.NoLease
		}
		switch applied, err := s.retire(ctx, c, e.key, value, until); {
		case isLeaseGone(err):
			earlierExpired = req.Outcome == driver.Failed // whose write names no other lease
		case err != nil || applied:
			return standing, err
		}
	}
}

// retire commits a change together with leaving an entry to end with an etcd
// lease. If there is no such lease, or no longer, it deletes the entry. A write
// is the test of that, because a leader can deny a lease that it has yet to apply.
func (s *Store) retire(ctx context.Context, c change, key string, value entryValue, until clientv3.LeaseID) (applied bool, err error) {
	if until != clientv3.NoLease {
		put := clientv3.OpPut(key, value.encode(), clientv3.WithLease(until))
		outcome, err := s.commit(ctx, change{when: c.when, then: append([]clientv3.Op{put}, c.then...)})
		if !isLeaseGone(err) {
			return outcome.applied, err
		}
	}
	// If the missing lease was one that c itself names, this fails in the same way.
	c.key, c.then = key, append(c.then, clientv3.OpDelete(key))
	outcome, err := s.commitBatched(ctx, c)
	return outcome.applied, err
}
