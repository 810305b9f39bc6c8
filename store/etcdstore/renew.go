package etcdstore

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/holdfast-lock/holdfast/driver"
)

// Renew implements [driver.Store].
func (s *Store) Renew(ctx context.Context, req driver.RenewRequest) (driver.Answer, error) {
	return run(ctx, s, func(c *call) driver.Answer { return c.renew(req) })
}

func (c *call) renew(req driver.RenewRequest) driver.Answer {
	known, _ := c.known.Take(req.Ref)
	for commit := c.commitBatched; ; known, commit = (knownEntry{}), c.commit {
		l := c.ownLine(req.Name, known, req.Once != driver.NotOnce)
		c.fail(l.damage)
		i := l.find(entryTag(req.ID))
		answer := l.answer(i)
		if c.err != nil || answer.Standing == driver.Gone || answer.Standing == driver.Revoked {
			return answer
		}

		allowed, holds := req, answer.Standing == driver.Holding
		refused := holds && l.refuses(req.Once)
		if refused || !holds {
			allowed.Keep, allowed.Once = 0, driver.NotOnce
		}
		renewed, ch := c.renewChange(allowed, l, l.entries[i])
		ch.urgent = holds
		if outcome := commit(ch); outcome.applied {
			renewed.modified = outcome.revision
			if c.known.Put(req.Ref, knownEntry{renewed, holds}); refused {
				return c.recorded(l)
			}
			return answer
		}
	}
}

// renewChange counts from now, which is after every renewal that l shows began.
// So a slow call cannot undo the work of a later one.
func (c *call) renewChange(req driver.RenewRequest, l *line, e *entry) (*entry, change) {
	expiry := c.extend(e.Expires, e.lease, c.newExpiry(req.TTL), req.TTL)
	renewed := new(*e)
	renewed.Expires, renewed.Waited = expiry.promise(), max(e.Waited, req.Waited)

	var keep deadline
	if req.Keep > 0 {
		keep = c.extend(e.Keep, e.lease, c.newDeadline(req.Keep, shareFor), req.Keep)
		renewed.Keep = keep.promise()
	} else {
		keep = c.readDeadline(e.Keep, e.lease)
	}
	renewed.lease = c.cover(expiry, keep).lease

	ch := change{key: e.key, when: e.same(), then: []clientv3.Op{clientv3.OpPut(e.key, renewed.encode(), clientv3.WithLease(renewed.lease))}}
	if req.Once != driver.NotOnce {
		ch.when = append(ch.when, c.recordUnchanged(l))
		ch.then = append(ch.then, c.startRecord(l, e, req.TTL+req.Remember))
	}
	return renewed, ch
}
