package etcdstore

import (
	"context"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/queue"
	"github.com/holdfast-lock/holdfast/store/internal/crowd"
)

// Join implements [driver.Store]. On an idle name it is one transaction.
func (s *Store) Join(ctx context.Context, req driver.JoinRequest) (driver.Answer, error) {
	return call(ctx, s, func(ctx context.Context) (driver.Answer, error) {
		return s.crowds.Join(ctx, req.Name, func() (driver.Answer, error) { return s.join(ctx, req) })
	})
}

func (s *Store) join(ctx context.Context, req driver.JoinRequest) (_ driver.Answer, err error) {
	tag, commit, l := entryTag(req.ID), s.commitBatched, &line{name: req.Name}
	// An old view is good enough for a write, whose conditions test it, but not for a refusal.
	view := s.crowds.View(req.Name)
	if view != nil {
		if l, commit = view, s.commit; !req.Wait || s.refusal(ctx, req, tag, l) != nil {
			l, err = s.read(ctx, req.Name, req.Once != driver.NotOnce)
		}
	}
	for ; err == nil; commit = s.commit {
		if refuse := s.refusal(ctx, req, tag, l); refuse != nil {
			return refuse()
		}
		expiry, err := s.newExpiry(ctx, req.TTL)
		if err != nil {
			return driver.Answer{}, err
		}
		long := l == view || len(l.entries) >= crowd.Long
		e, c := s.joinChange(req, tag, l, long, expiry)
		outcome, err := commit(ctx, c)
		switch {
		case isLeaseGone(err):
		case err != nil:
			return driver.Answer{}, err
		case outcome.applied && long:
			e.created, e.modified = outcome.revision, outcome.revision
			return s.joinedLong(ctx, req, e, l, outcome)
		case outcome.applied:
			return s.joined(ctx, req, tag, s.parse(req.Name, outcome.revision, outcome.replies[1:]))
		case long:
			if l, err = s.read(ctx, req.Name, req.Once != driver.NotOnce); err != nil {
				return driver.Answer{}, err
			}
		default:
			l = s.parse(req.Name, outcome.revision, outcome.replies)
		}
	}
	return driver.Answer{}, err
}

// refusal returns nil if l lets a new entry be added, and otherwise what gives the answer.
func (s *Store) refusal(ctx context.Context, req driver.JoinRequest, tag string, l *line) func() (driver.Answer, error) {
	switch {
	case l.entryDamage != nil, l.damage != nil && req.Once != driver.NotOnce:
		return func() (driver.Answer, error) { return driver.Answer{}, l.damage }
	case l.find(tag) >= 0:
		return func() (driver.Answer, error) { return s.rejoin(ctx, req, l) }
	case l.refuses(req.Once):
		return func() (driver.Answer, error) { return s.recorded(ctx, l) }
	case req.Mode == driver.Counted && l.lastCounted() != nil && l.lastCounted().Limit != req.Limit:
		return func() (driver.Answer, error) {
			return driver.Answer{Standing: driver.Mismatch, Limit: l.lastCounted().Limit}, nil
		}
	case l.isFull(len(l.entries)), !req.Wait && len(queue.Blockers(l.entries, kindOf, queue.Kind{Mode: req.Mode, Limit: req.Limit})) > 0:
		return func() (driver.Answer, error) { return s.busy(ctx, req, l) }
	default:
		return nil
	}
}

// isFull reports whether a place lies beyond the longest queue.
func (l *line) isFull(place int) bool { return place-l.holders >= crowd.MaxWaiters }

func (s *Store) busy(ctx context.Context, req driver.JoinRequest, l *line) (driver.Answer, error) {
	answer, err := s.blocked(ctx, l, driver.Busy)
	answer.QueueFull = req.Wait
	return answer, err
}

// joinChange adds an entry, provided that what was concluded from l still stands. It also
// reads the line, or of a long one only the first entry.
func (s *Store) joinChange(req driver.JoinRequest, tag string, l *line, long bool, expiry deadline) (*entry, change) {
	once := req.Once != driver.NotOnce
	e := &entry{version: version{lease: expiry.lease}, entryValue: entryValue{
		Format: format, Tag: tag, Mode: req.Mode, Limit: req.Limit, Owner: queue.Owner(req.Owner),
		Joined: stampNow(), Expires: expiry.promise(),
	}}
	var c change
	if c.key, c.when = s.place(req, tag, l, long); once {
		c.when = append(c.when, s.recordUnchanged(l))
	}
	e.key, c.then = c.key, []clientv3.Op{clientv3.OpPut(c.key, e.encode(), clientv3.WithLease(e.lease))}
	if !long {
		c.then, c.otherwise = append(c.then, s.readOps(req.Name, false)...), s.readOps(req.Name, once)
	} else if len(l.entries) > 0 {
		c.then = append(c.then, clientv3.OpGet(l.entries[0].key))
	}
	return e, c
}

// place chooses an entry's key and the conditions for writing it. Where it can it
// lets others join meanwhile, so that a crowd does not keep retrying.
func (s *Store) place(req driver.JoinRequest, tag string, l *line, long bool) (key string, when []clientv3.Cmp) {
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
	for _, key = range keys[1:] { // a crowd would collide on all but the last
		if !long && !slices.ContainsFunc(l.entries, func(e *entry) bool { return e.key == key }) {
			break
		}
	}
	return key, when
}

func (l *line) lastCounted() *entry {
	for i := range slices.Backward(l.entries) {
		if l.entries[i].Mode == driver.Counted {
			return l.entries[i]
		}
	}
	return nil
}

// joinedLong reads the line, unless the entry is known to wait in a queue that has room.
func (s *Store) joinedLong(ctx context.Context, req driver.JoinRequest, e *entry, before *line, outcome result) (driver.Answer, error) {
	mostAhead := len(before.entries) + int(e.created-before.revision)
	if !req.Wait || req.Mode != driver.Exclusive || mostAhead >= crowd.MaxWaiters || !s.crowds.IsBehind(req.Name, e.created) {
		l, err := s.read(ctx, req.Name, false)
		if err != nil {
			return driver.Answer{}, err
		}
		return s.joined(ctx, req, e.Tag, l)
	}
	s.known.Put(req.Ref, knownEntry{entry: e})
	if len(before.entries) == 0 || !before.entries[0].isIn(outcome.replies[1]) {
		return driver.Answer{Standing: driver.Waiting}, nil
	}
	head := &line{name: req.Name, holders: 1}
	head.entries = []*entry{head.parseEntry(outcome.replies[1].GetResponseRange().Kvs[0], len(s.queuePrefix(req.Name)), before)}
	return s.blocked(ctx, head, driver.Waiting)
}

// isIn reports whether a read of the entry's key found the same entry.
func (e *entry) isIn(reply *pb.ResponseOp) bool {
	kvs := reply.GetResponseRange().GetKvs()
	return len(kvs) > 0 && kvs[0].CreateRevision == e.created
}

// joined answers for an entry that this call made, from a line that was read since.
func (s *Store) joined(ctx context.Context, req driver.JoinRequest, tag string, l *line) (driver.Answer, error) {
	i := l.find(tag)
	switch {
	case l.damage != nil:
		return driver.Answer{}, l.damage
	case l.standing(i) != driver.Waiting:
		s.note(req.Ref, l, i)
		return l.answer(i), nil
	case req.Wait && !l.isFull(i):
		s.note(req.Ref, l, i)
		return s.blocked(ctx, l, driver.Waiting)
	}
	// It found room, and someone else got there first.
	if _, err := s.leave(ctx, driver.LeaveRequest{Ref: req.Ref}, knownEntry{}); err != nil {
		return driver.Answer{}, err
	}
	return s.busy(ctx, req, l)
}

// rejoin answers a Join that is repeated.
func (s *Store) rejoin(ctx context.Context, req driver.JoinRequest, l *line) (driver.Answer, error) {
	answer, err := s.renew(ctx, driver.RenewRequest{Ref: req.Ref, TTL: req.TTL})
	if err != nil || answer.Standing != driver.Waiting {
		return answer, err
	}
	return s.blocked(ctx, l, driver.Waiting)
}
