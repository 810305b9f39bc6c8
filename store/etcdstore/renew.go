package etcdstore

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/holdfast-lock/holdfast/driver"
)

// Renew implements [driver.Store].
func (s *Store) Renew(ctx context.Context, req driver.RenewRequest) (driver.Answer, error) {
	return call(ctx, s, func(ctx context.Context) (driver.Answer, error) { return s.renew(ctx, req) })
}

func (s *Store) renew(ctx context.Context, req driver.RenewRequest) (driver.Answer, error) {
	known, _ := s.known.Take(req.Ref)
	for commit := s.commitBatched; ; known, commit = (knownEntry{}), s.commit {
		l, err := s.ownLine(ctx, req.Name, known, req.Once != driver.NotOnce)
		if err != nil {
			return driver.Answer{}, err
		}
		if l.damage != nil {
			return driver.Answer{}, l.damage
		}
		i := l.find(entryTag(req.ID))
		answer := l.answer(i)
		if answer.Standing == driver.Gone || answer.Standing == driver.Revoked {
			return answer, nil
		}

		allowed := req
		refused := answer.Standing == driver.Holding && l.refuses(req.Once)
		if refused || answer.Standing == driver.Waiting {
			allowed.Keep, allowed.Once = 0, driver.NotOnce
		}
		renewed, c, err := s.renewChange(ctx, allowed, l, l.entries[i])
		if err != nil {
			return driver.Answer{}, err
		}
		c.urgent = answer.Standing == driver.Holding
		outcome, err := commit(ctx, c)
		if err != nil && !isLeaseGone(err) {
			return driver.Answer{}, err
		}
		if outcome.applied {
			renewed.modified = outcome.revision
			if s.known.Put(req.Ref, knownEntry{renewed, answer.Standing == driver.Holding}); refused {
				return s.recorded(ctx, l)
			}
			return answer, nil
		}
	}
}

// renewChange counts from now, which is after every renewal that l shows began.
// So a slow call cannot undo the work of a later one.
func (s *Store) renewChange(ctx context.Context, req driver.RenewRequest, l *line, e *entry) (*entry, change, error) {
	expiry, err := s.newExpiry(ctx, req.TTL)
	if err == nil {
		expiry, err = s.extend(ctx, e.Expires, e.lease, expiry, req.TTL)
	}
	if err != nil {
		return nil, change{}, err
	}
	renewed := new(*e)
	renewed.Expires, renewed.Waited = expiry.promise(), max(e.Waited, req.Waited)

	keep, err := s.keepDeadline(ctx, req, e)
	if err != nil {
		return nil, change{}, err
	}
	if req.Keep > 0 {
		renewed.Keep = keep.promise()
	}
	end, err := s.cover(ctx, expiry, keep)
	if err != nil {
		return nil, change{}, err
	}

	renewed.lease = end.lease
	c := change{key: e.key, when: e.same(), then: []clientv3.Op{clientv3.OpPut(e.key, renewed.encode(), clientv3.WithLease(end.lease))}}
	if req.Once != driver.NotOnce {
		start, err := s.startRecord(ctx, l, e, req.TTL+req.Remember)
		if err != nil {
			return nil, change{}, err
		}
		c.when, c.then = append(c.when, s.recordUnchanged(l)), append(c.then, start)
	}
	return renewed, c, nil
}

func (s *Store) keepDeadline(ctx context.Context, req driver.RenewRequest, e *entry) (deadline, error) {
	if req.Keep <= 0 {
		return s.readDeadline(ctx, e.Keep, e.lease)
	}
	keep, err := s.newDeadline(ctx, req.Keep, shareFor)
	if err != nil {
		return deadline{}, err
	}
	return s.extend(ctx, e.Keep, e.lease, keep, req.Keep)
}
