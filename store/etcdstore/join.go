package etcdstore

import (
	"context"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/queue"
)

// Join implements [driver.Store]. On an idle name it is one transaction.
func (s *Store) Join(ctx context.Context, req driver.JoinRequest) (driver.Answer, error) {
	return call(ctx, s, func(ctx context.Context) (driver.Answer, error) { return s.join(ctx, req) })
}

func (s *Store) join(ctx context.Context, req driver.JoinRequest) (driver.Answer, error) {
	tag, commit := entryTag(req.ID), s.commitBatched
	for l := (&line{name: req.Name}); ; commit = s.commit {
		counted := l.lastCounted()
		switch {
		case l.damage != nil:
			return driver.Answer{}, l.damage
		case l.find(tag) >= 0:
			return s.rejoin(ctx, req, l)
		case l.refuses(req.Once):
			return s.recorded(ctx, l)
		case req.Mode == driver.Counted && counted != nil && counted.Limit != req.Limit:
			return driver.Answer{Standing: driver.Mismatch, Limit: counted.Limit}, nil
		case !req.Wait && len(queue.Blockers(l.entries, (*entry).kind, queue.Kind{Mode: req.Mode, Limit: req.Limit})) > 0:
			return s.blocked(ctx, l, driver.Busy)
		}

		expiry, err := s.newExpiry(ctx, req.TTL)
		if err != nil {
			return driver.Answer{}, err
		}
		outcome, err := commit(ctx, s.joinChange(req, tag, l, expiry))
		switch {
		case isLeaseGone(err):
		case err != nil:
			return driver.Answer{}, err
		case outcome.applied:
			return s.joined(ctx, req, tag, s.parse(req.Name, outcome.revision, outcome.replies[1:]))
		default:
			l = s.parse(req.Name, outcome.revision, outcome.replies)
		}
	}
}

// joinChange adds the entry, provided that what was concluded from l still stands.
func (s *Store) joinChange(req driver.JoinRequest, tag string, l *line, expiry deadline) change {
	once := req.Once != driver.NotOnce
	value := entryValue{
		Format: format, Tag: tag, Mode: req.Mode, Limit: req.Limit, Owner: queue.Owner(req.Owner),
		Joined: stampNow(), Expires: expiry.promise(),
	}
	key, when := s.place(req, tag, l)
	if once {
		when = append(when, s.recordUnchanged(l))
	}
	return change{
		name: req.Name, when: when,
		then:      append([]clientv3.Op{clientv3.OpPut(key, value.encode(), clientv3.WithLease(expiry.lease))}, s.readOps(req.Name, false)...),
		otherwise: s.readOps(req.Name, once),
	}
}

// place chooses an entry's key and the conditions for writing it. Where it can it
// lets others join meanwhile, so that a crowd does not keep retrying.
func (s *Store) place(req driver.JoinRequest, tag string, l *line) (key string, when []clientv3.Cmp) {
	notMadeSince := func(key string) clientv3.Cmp {
		return clientv3.Compare(clientv3.CreateRevision(key), "<", l.revision+1)
	}
	keys, nobodyJoined := s.entryKeys(req.Name, tag), notMadeSince(s.queuePrefix(req.Name)).WithPrefix()
	if len(l.entries) == 0 {
		return keys[0], []clientv3.Cmp{nobodyJoined}
	}

	// These also keep an earlier try of the same request from making a twin.
	for _, key := range keys {
		when = append(when, notMadeSince(key))
	}
	if req.Mode == driver.Counted {
		if counted := l.lastCounted(); counted != nil {
			// While that entry lives, nobody can join with another limit.
			when = append(when, clientv3.Compare(clientv3.CreateRevision(counted.key), "=", counted.created))
		} else {
			when = append(when, nobodyJoined)
		}
	}
	for _, key = range keys[1:] {
		if !slices.ContainsFunc(l.entries, func(e entry) bool { return e.key == key }) {
			break
		}
	}
	return key, when
}

func (l *line) lastCounted() *entry {
	for i := range slices.Backward(l.entries) {
		if l.entries[i].Mode == driver.Counted {
			return &l.entries[i]
		}
	}
	return nil
}

// joined answers for an entry that the line's own revision made.
func (s *Store) joined(ctx context.Context, req driver.JoinRequest, tag string, l *line) (driver.Answer, error) {
	i := l.find(tag)
	switch {
	case l.damage != nil:
		return driver.Answer{}, l.damage
	case l.standing(i) != driver.Waiting:
		s.held.note(req.Ref, l, i)
		return l.answer(i), nil
	case req.Wait:
		return s.blocked(ctx, l, driver.Waiting)
	}
	// A shared or counted try found room, and someone else got there first.
	if _, err := s.leave(ctx, driver.LeaveRequest{Ref: req.Ref}); err != nil {
		return driver.Answer{}, err
	}
	return s.blocked(ctx, l, driver.Busy)
}

// rejoin answers a Join that is repeated.
func (s *Store) rejoin(ctx context.Context, req driver.JoinRequest, l *line) (driver.Answer, error) {
	answer, err := s.renew(ctx, driver.RenewRequest{Ref: req.Ref, TTL: req.TTL})
	if err != nil || answer.Standing != driver.Waiting {
		return answer, err
	}
	return s.blocked(ctx, l, driver.Waiting)
}
