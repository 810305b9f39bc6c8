// Package sweep says when a client looks for idle names to remove. Which client's turn
// it is, and what is idle, is each store's business.
package sweep

import (
	"context"
	"time"

	"github.com/holdfast-lock/holdfast/store/internal/lifetime"
)

// A Schedule runs one sweep at a time: on a timer, and when it is prompted. Prompts are
// how commands that live for a moment do their share.
type Schedule struct {
	// Every is the timer's period.
	Every time.Duration
	// AfterClose is how long after Close the context of a sweep ends.
	AfterClose time.Duration
	// Sweep's error needs no report, as the same or another client tries again.
	Sweep func(context.Context) error

	prompted chan struct{}
	life     *lifetime.Lifetime
	cancel   context.CancelFunc // ends the context of a sweep
}

// Start must be called once, before the other methods do anything.
func (s *Schedule) Start() {
	ctx, cancel := context.WithCancel(context.Background())
	s.prompted, s.life, s.cancel = make(chan struct{}, 1), lifetime.New(nil), cancel
	s.life.Go(func() { s.run(ctx) })
}

func (s *Schedule) run(ctx context.Context) {
	ticker := time.NewTicker(s.Every)
	defer ticker.Stop()
	for prompts := s.prompted; ; {
		select {
		case <-ticker.C:
		case <-prompts:
		case <-s.life.Done():
			if len(prompts) > 0 {
				_ = s.Sweep(ctx)
			}
			return
		}
		// A sweep that cannot succeed is not repeated at every prompt.
		if prompts = s.prompted; s.Sweep(ctx) != nil || ctx.Err() != nil {
			prompts = nil
		}
	}
}

// Prompt asks for a sweep now, which Close does not cancel. It never blocks.
func (s *Schedule) Prompt() {
	select {
	case s.prompted <- struct{}{}:
	default:
	}
}

// Close lets a sweep that is under way or prompted go on for up to a second.
func (s *Schedule) Close() {
	if s.cancel == nil {
		return
	}
	defer s.cancel()
	defer time.AfterFunc(s.AfterClose, s.cancel).Stop()
	s.life.End()
	s.life.Wait()
}
