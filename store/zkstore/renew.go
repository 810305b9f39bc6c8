package zkstore

import (
	"context"

	"github.com/holdfast-lock/holdfast/driver"
)

// Renew implements [driver.Store].
func (s *Store) Renew(ctx context.Context, req driver.RenewRequest) (driver.Answer, error) {
	known, _ := s.known.Get(req.Ref)
	var part *line
	if req.Once == driver.NotOnce {
		part = s.ownLine(req.Name, known)
	}
	answer, err := withPart(ctx, s, req.Name, part, func(l *line) (driver.Answer, error) {
		own, err := l.own(ctx, keyOf(req.ID))
		if own == nil || err != nil {
			return driver.Answer{}, err
		}
		return l.renew(ctx, own, req)
	})
	known.soleUntil = 0
	s.answered(req.Ref, known, answer)
	return answer, err
}

// renew writes by version, which proves that nobody has deleted or revoked the
// entry, however old the reading of it was.
func (l *line) renew(ctx context.Context, own *node, req driver.RenewRequest) (driver.Answer, error) {
	listedAsWaiting := len(l.blockers(own)) > 0
	answer, err := l.standing(ctx, own, own.Kind)
	if answer.Standing == driver.Revoked || err != nil {
		return answer, err
	}
	if listedAsWaiting && answer.Standing == driver.Holding && req.Once != driver.NotOnce {
		return driver.Answer{}, errReadAgain // those ahead may have left a record since the listing
	}
	renewed := own.body
	renewed.Expires.extend(req.TTL)
	renewed.Waited = max(renewed.Waited, req.Waited)
	var ops []any
	if answer.Standing == driver.Holding {
		refusal, refused, err := l.refuseOnce(ctx, req.Once)
		switch {
		case err != nil:
			return driver.Answer{}, err
		case refused:
			answer = refusal
		case req.Once != driver.NotOnce:
			ops = l.startRecord(own, req.TTL+req.Remember)
		}
		if req.Keep > 0 && !refused {
			renewed.Keep.extend(req.Keep)
		}
	}
	if err := l.submit(ctx, &change{ops: append(ops, own.rewrite(renewed)), urgent: answer.Standing != driver.Waiting}); err != nil {
		return driver.Answer{}, err
	}
	return answer, nil
}
