package zkstore

import (
	"context"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
)

// Leave implements [driver.Store].
func (s *Store) Leave(ctx context.Context, req driver.LeaveRequest) (driver.Standing, error) {
	s.hangUps.Need(time.Now())
	known, _ := s.known.Take(req.Ref)
	var part *line
	switch {
	case req.Outcome != driver.NoOutcome:
	case s.crowds.View(req.Name) != nil:
		part = s.ownLine(req.Name, known)
	case s.stamp.Load().latest() < known.soleUntil:
		// At version 0 it has no keep time and is not revoked. With a waiter
		// behind it, the name's node cannot be deleted and nothing happens.
		unchanged := node{path: known.path, contents: new(contents)}
		_, err := s.commit(ctx, unchanged.remove(), removeAnyVersion(s.namePath(req.Name)))
		if err == nil {
			return driver.Holding, nil
		}
		if !isConflict(err) {
			return driver.Gone, err
		}
	}
	return withPart(ctx, s, req.Name, part, func(l *line) (driver.Standing, error) {
		key := keyOf(req.ID)
		own, err := l.own(ctx, key)
		switch {
		case err != nil:
			return driver.Gone, err
		case own != nil:
			return l.leave(ctx, own, req)
		case req.Outcome == driver.Done:
			record, _, err := l.record(ctx)
			if record != nil && record.key == key && record.Done {
				return driver.Holding, nil
			}
			return driver.Gone, err
		default:
			return driver.Gone, nil
		}
	})
}

func (l *line) leave(ctx context.Context, own *node, req driver.LeaveRequest) (driver.Standing, error) {
	standing := driver.Waiting
	if !l.behind && len(l.blockers(own)) == 0 {
		standing = holding(own).Standing
	}
	var ops []any
	leaving := 0
	if standing == driver.Holding && req.Outcome != driver.NoOutcome {
		if err := l.load(ctx, l.records...); err != nil {
			return driver.Gone, err
		}
		ops, leaving = l.finishRecord(own, req)
	}

	// A Join that reached the server after its own repeat has left a twin.
	for _, n := range l.entries {
		if n.key == own.key && n != own {
			ops, leaving = append(ops, removeAnyVersion(n.path)), leaving+1
		}
	}

	kept, err := l.keeps(ctx, own, req)
	if err != nil {
		return driver.Gone, err
	}
	if kept {
		released := own.body
		released.Released, released.Expires = true, deadline{}
		ops = append(ops, own.rewrite(released))
	} else {
		removeName, err := l.removeNameIfEmpty(ctx, leaving+1)
		if err != nil {
			return driver.Gone, err
		}
		ops = append(append(ops, own.remove()), removeName...)
	}
	if _, err := l.commit(ctx, ops...); err != nil {
		return driver.Gone, err
	}
	return standing, nil
}

// keeps reports whether a keep time holds an entry after it has left.
func (l *line) keeps(ctx context.Context, own *node, req driver.LeaveRequest) (bool, error) {
	if req.DropKeep || own.Keep.At == 0 {
		return false, nil
	}
	passed, err := l.passed(ctx, own.contents, own.Keep.At)
	return !passed, err
}
