package zkstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/queue"
)

// A soleEntry is one that was made together with its name's node and has not
// been renewed here. Leave can try to delete both without reading them.
type soleEntry struct {
	path    string
	expires int64
}

// A joiner is one call of Join.
type joiner struct {
	driver.JoinRequest
	key  string
	kind queue.Kind
	made string // the path of the entry that this call made, without its sequence number
}

// Join implements [driver.Store].
func (s *Store) Join(ctx context.Context, req driver.JoinRequest) (driver.Answer, error) {
	j := &joiner{JoinRequest: req, key: keyOf(req.ID), kind: parseKind(formatKind(queue.Kind{Mode: req.Mode, Limit: req.Limit}))}
	if answer, err := j.takeIdle(ctx, s); !isConflict(err) {
		return answer, err
	}
	return withLine(ctx, s, req.Name, true, func(l *line) (driver.Answer, error) {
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

func (j *joiner) newEntry(s *Store, namePath string) *zk.CreateRequest {
	j.made = namePath + "/" + newChild(entryPrefix, j.key) + "-" + formatKind(j.kind) + lockInfix
	op := s.create(j.made, body{Owner: queue.Owner(j.Owner), Expires: after(j.TTL)}.encode())
	op.Flags = zk.FlagSequence
	return op
}

// takeIdle is one write and no read. Whoever creates a name's node is alone in it.
func (j *joiner) takeIdle(ctx context.Context, s *Store) (driver.Answer, error) {
	namePath := s.namePath(j.Name)
	now, err := s.commit(ctx, j.Name, s.create(namePath, []byte(nameData)), j.newEntry(s, namePath))
	if errors.Is(err, zk.ErrNoNode) {
		s.prepared.Store(false) // someone deleted the bucket
	}
	if err != nil {
		return driver.Answer{}, err
	}
	s.sole.Store(j.Ref, soleEntry{j.made + strings.Repeat("0", sequenceDigits), now.time + after(j.TTL).After})
	return driver.Answer{Standing: driver.Holding, Token: now.zxid}, nil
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
	if !j.Wait {
		if answer, err := l.standing(ctx, nil, j.kind); answer.Standing != driver.Holding || err != nil {
			answer.Standing = driver.Busy
			return answer, err
		}
	}
	if _, err := l.commit(ctx, j.Name, j.newEntry(l.Store, l.path)); err != nil {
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
		_, err := l.commit(ctx, j.Name, own.remove())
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
	case answer.Standing == driver.Waiting && !j.Wait:
		answer.Standing = driver.Busy
		return withdraw(answer)
	case strings.HasPrefix(own.path, j.made):
		return answer, nil
	default:
		// An earlier call made it, so its TTL does not yet count from this one.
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
