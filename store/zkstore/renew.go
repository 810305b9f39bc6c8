package zkstore

import (
	"context"

	"github.com/holdfast-lock/holdfast/driver"
)

// Renew implements [driver.Store].
func (s *Store) Renew(ctx context.Context, req driver.RenewRequest) (driver.Answer, error) {
	return withLine(ctx, s, req.Name, false, func(l *line) (driver.Answer, error) {
		own, err := l.own(ctx, keyOf(req.ID))
		if own == nil || err != nil {
			return driver.Answer{}, err
		}
		return l.renew(ctx, own, req)
	})
}

// renew writes by version, which proves that nobody has deleted or revoked the
// entry, however old the reading of it was.
func (l *line) renew(ctx context.Context, own *node, req driver.RenewRequest) (driver.Answer, error) {
	l.sole.Delete(req.Ref)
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
	if _, err := l.commit(ctx, l.name, append(ops, own.rewrite(renewed))...); err != nil {
		return driver.Answer{}, err
	}
	return answer, nil
}
