package holdfast_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast-lock/holdfast"
)

// inBackground starts a call, and returns once it blocks.
func inBackground(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	synctest.Wait()
	return result
}

func (r *rig) onceFor(name string, d time.Duration) <-chan error {
	return inBackground(func() error {
		_, err := r.client.Once(r.ctx, name, time.Hour, func(ctx context.Context, _ *holdfast.Lease) ([]byte, error) {
			select {
			case <-time.After(d):
				return nil, nil
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		})
		return err
	})
}

func TestShutdownTurnsWaitersAwayAndLetsHoldersFinish(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.take(r.rival, "busy")
		plain, work := r.take(r.client, "plain"), r.onceFor("once", time.Minute)
		waiter := inBackground(func() error { return r.client.Do(r.ctx, "busy", nil, holdfast.WithAlso("a")) })
		began := time.Now()
		shutdown := inBackground(func() error { return r.client.Shutdown(r.ctx) })

		if r.want(<-waiter, holdfast.ErrClosed); time.Since(began) != 0 {
			r.Fatalf("the waiter was turned away after %v", time.Since(began))
		}
		r.wantState("a", holdfast.StateFree)
		sent := r.store.count()
		if _, err := r.client.TryAcquire(r.ctx, "new"); r.store.count() != sent {
			r.Fatalf("a newcomer reached the store, and got %v", err)
		}
		r.want(<-work, nil)
		r.wantState("once", holdfast.StateDone)

		time.Sleep(time.Minute)
		r.want(plain.Release(r.ctx), nil)
		if r.want(<-shutdown, nil); time.Since(began) != 2*time.Minute {
			r.Fatalf("Shutdown took %v", time.Since(began))
		}
		_, err := r.client.Status(r.ctx, "plain")
		r.want(err, holdfast.ErrClosed)
		r.want(r.client.Shutdown(r.ctx), nil)
	})
}

func TestShutdownWaitsForAnOutcomeToBeRecorded(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		work := r.onceFor("a", time.Second)
		r.store.set(down)
		time.AfterFunc(8*time.Second, func() { r.store.set(nil) })
		r.want(r.client.Shutdown(r.ctx), nil)
		r.wantState("a", holdfast.StateDone)
		r.want(<-work, nil)
	})
}

func TestShutdownClosesWhenItsContextEnds(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		plain, work := r.take(r.client, "plain"), r.onceFor("once", time.Hour)
		ctx, cancel := context.WithTimeout(r.ctx, time.Minute)
		defer cancel()
		r.want(r.client.Shutdown(ctx), context.DeadlineExceeded)
		r.want(<-work, holdfast.ErrUnknownOutcome)
		r.want(plain.Err(), holdfast.ErrClosed)
		r.wantState("plain", holdfast.StateFree)
		r.want(r.rival.Shutdown(ctx), nil) // it had nothing to cut short
	})
}

func TestGrantThatArrivesDuringShutdownIsGivenBack(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.store.set(slow(time.Second))
		late := r.onceFor("a", time.Hour)
		r.want(r.client.Shutdown(r.ctx), nil)
		r.want(<-late, holdfast.ErrClosed)
		r.wantState("a", holdfast.StateFree)
	})
}

// slow delivers a request at once, and its reply after d.
func slow(d time.Duration) fault {
	return func(_ context.Context, _ string, send func()) error {
		send()
		time.Sleep(d)
		return nil
	}
}
