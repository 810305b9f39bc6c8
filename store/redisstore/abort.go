package redisstore

import (
	"context"
	"errors"

	"github.com/holdfast-lock/holdfast/store/internal/lifetime"
)

var errAborted = errors.New("the caller gave up")

// holdBackLeave is for a join that may still reach the server although its caller has
// given up, until wait returns. A release that overtook it would leave an entry with no owner.
func (s *Store) holdBackLeave(id string, wait func()) {
	over := make(chan struct{})
	s.abortedJoins.Store(id, over)
	s.life.Go(func() {
		wait()
		s.abortedJoins.Delete(id)
		close(over)
	})
}

func (s *Store) awaitAbortedJoin(ctx context.Context, id string) (err error) {
	if over, found := s.abortedJoins.Load(id); found {
		_, err = lifetime.Await(ctx, s.life, over.(chan struct{}))
	}
	return s.explain(err)
}
