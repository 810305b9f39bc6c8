package zkstore

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/queue"
	"github.com/holdfast-lock/holdfast/store/internal/crowd"
)

// A joiner is one call of Join.
type joiner struct {
	driver.JoinRequest
	key  string
	kind queue.Kind
	made knownEntry // by this call
}

// Join implements [driver.Store].
func (s *Store) Join(ctx context.Context, req driver.JoinRequest) (driver.Answer, error) {
	j := &joiner{JoinRequest: req, key: keyOf(req.ID), kind: parseKind(formatKind(queue.Kind{Mode: req.Mode, Limit: req.Limit}))}
	return s.crowds.Join(ctx, req.Name, func() (driver.Answer, error) {
		_, repeated := s.known.Take(req.Ref)
		answer, err := j.join(ctx, s, repeated)
		if err != nil || repeated {
			s.known.Put(req.Ref, knownEntry{})
			j.made.node = nil
		}
		if answer.Standing == driver.Holding || answer.Standing == driver.Waiting {
			s.answered(req.Ref, j.made, answer)
		}
		return answer, err
	})
}

func (j *joiner) join(ctx context.Context, s *Store, repeated bool) (answer driver.Answer, err error) {
	view := s.crowds.View(j.Name)
	written := true
	switch {
	case view == nil:
		answer, err = j.takeIdle(ctx, s)
	case !repeated && j.Wait && j.kind.Mode == driver.Exclusive && j.Once == driver.NotOnce &&
		len(view.entries) < crowd.MaxWaiters && s.crowds.IsBehind(j.Name, math.MaxInt64):
		answer, err = j.lineUp(ctx, s, view)
	default:
		written, err = false, errReadAgain
	}
	if !isConflict(err) {
		return answer, err
	}
	if !written { // only a listing that follows a write shows all that came before the call
		if _, err := s.tick(ctx); err != nil {
			return driver.Answer{}, err
		}
	}
	return withLine(ctx, s, j.Name, true, func(l *line) (driver.Answer, error) {
		if !l.exists {
			return j.takeIdle(ctx, s)
		}
		own, err := l.first(ctx, withKey(j.key))
		switch {
		case err != nil:
			return driver.Answer{}, err
		case own == nil:
			return j.enter(ctx, l)
		default:
			return j.confirm(ctx, l, own)
		}
	})
}

// add writes the entry, after other operations.
func (j *joiner) add(ctx context.Context, s *Store, before ...any) (*stamp, error) {
	namePath := s.namePath(j.Name)
	op := s.create(namePath+"/"+newChild(entryPrefix, j.key)+"-"+formatKind(j.kind)+lockInfix, body{Owner: queue.Owner(j.Owner), Expires: after(j.TTL)}.encode())
	op.Flags = zk.FlagSequence
	c := &change{name: j.Name, ops: append(before, op)}
	if err := s.submit(ctx, c); err != nil {
		return nil, err
	}
	j.made = knownEntry{node: parseChild(namePath, path.Base(c.made))}
	return c.stamp, nil
}

// takeIdle is one write and no read. Whoever creates a name's node is alone in it.
func (j *joiner) takeIdle(ctx context.Context, s *Store) (driver.Answer, error) {
	now, err := j.add(ctx, s, s.create(s.namePath(j.Name), []byte(nameData)))
	if errors.Is(err, zk.ErrNoNode) {
		s.prepared.Store(false) // someone deleted the bucket
	}
	if err != nil {
		return driver.Answer{}, err
	}
	j.made.soleUntil = now.time + after(j.TTL).After
	return driver.Answer{Standing: driver.Holding, Token: now.zxid}, nil
}

// lineUp joins a long queue with no listing, behind another waiter of this store.
func (j *joiner) lineUp(ctx context.Context, s *Store, view *listed) (driver.Answer, error) {
	if _, err := j.add(ctx, s); err != nil {
		return driver.Answer{}, err
	}
	sequence := j.made.sequence
	mostAhead := uint64(len(view.entries)) + sequence - view.lastSequence
	if sequence <= view.lastSequence || sequence >= maxSequence || mostAhead > crowd.MaxWaiters {
		return driver.Answer{}, errReadAgain
	}
	answer := driver.Answer{Standing: driver.Waiting}
	if len(view.entries) == 0 {
		return answer, nil
	}
	head := s.newLine(j.Name, view.entries[:1])
	if answer.Foreign = head.entries[0].foreign(); !answer.Foreign && head.load(ctx, head.entries...) == nil && len(head.entries) > 0 {
		answer.Holder = new(head.entries[0].describe(s.stamp.Load().earliest(), true))
	}
	return answer, nil
}

// mayWait reports whether the caller can stand behind the entries that are ahead of own.
func (j *joiner) mayWait(l *line, own *node) bool {
	ahead := l.ahead(own)
	return j.Wait && len(ahead)-queue.Holders(ahead, kindOf) < crowd.MaxWaiters
}

// enter adds the entry unless it is refused, and then asks for the listing that
// confirm needs.
func (j *joiner) enter(ctx context.Context, l *line) (driver.Answer, error) {
	if answer, refused, err := l.refuseOnce(ctx, j.Once); refused || err != nil {
		return answer, err
	}
	if answer, refused, err := j.refuseLimit(ctx, l, nil); refused || err != nil {
		return answer, err
	}
	if !j.mayWait(l, nil) {
		if answer, err := l.standing(ctx, nil, j.kind); answer.Standing != driver.Holding || err != nil {
			answer.Standing, answer.QueueFull = driver.Busy, j.Wait
			return answer, err
		}
	}
	if _, err := j.add(ctx, l.Store); err != nil {
		return driver.Answer{}, err
	}
	return driver.Answer{}, errReadAgain
}

// confirm answers for an entry that exists. Others may have joined between the
// checks of enter and its write, so it checks again and withdraws if it must.
func (j *joiner) confirm(ctx context.Context, l *line, own *node) (driver.Answer, error) {
	if own.Released {
		return driver.Answer{}, nil
	}
	withdraw := func(answer driver.Answer) (driver.Answer, error) {
		_, err := l.commit(ctx, own.remove())
		return answer, err
	}
	if own.sequence >= maxSequence {
		if _, err := withdraw(driver.Answer{}); err != nil {
			return driver.Answer{}, err
		}
		return driver.Answer{}, driver.Refuse(fmt.Errorf("the ZooKeeper node %q has used up its sequence numbers: delete it when it is idle", l.path))
	}
	answer, refused, err := j.refuseLimit(ctx, l, own)
	if err == nil && !refused {
		answer, err = l.standing(ctx, own, own.Kind)
	}
	switch {
	case err != nil:
		return driver.Answer{}, err
	case refused:
		return withdraw(answer)
	case answer.Standing == driver.Waiting && !j.mayWait(l, own):
		answer.Standing, answer.QueueFull = driver.Busy, j.Wait
		return withdraw(answer)
	case j.made.node != nil && j.made.path == own.path:
		return answer, nil
	default:
		// An earlier call made it, so its TTL does not yet count from this one.
		j.made.node = nil
		return l.renew(ctx, own, driver.RenewRequest{Ref: j.Ref, TTL: j.TTL})
	}
}

func (j *joiner) refuseLimit(ctx context.Context, l *line, own *node) (_ driver.Answer, refused bool, _ error) {
	if j.kind.Mode != driver.Counted {
		return driver.Answer{}, false, nil
	}
	other, err := l.first(ctx, func(n *node) bool {
		return n.Mode == driver.Counted && n.Limit != j.kind.Limit && slices.Contains(l.ahead(own), n)
	})
	if other == nil || err != nil {
		return driver.Answer{}, false, err
	}
	return driver.Answer{Standing: driver.Mismatch, Limit: other.Limit}, true, nil
}
