package holdfast_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-lock/holdfast"
)

type lossLines struct{ atomic.Int32 }

func (l *lossLines) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "lease lost") {
		l.Add(1)
	}
	return len(line), nil
}

func TestEveryLossIsLoggedAndObservedOnce(t *testing.T) {
	remove := func(r *rig) {
		_, err := r.rival.Break(r.ctx, "a", holdfast.BreakOptions{Now: true})
		r.want(err, nil)
	}
	for name, c := range map[string]struct {
		end           func(*rig, *holdfast.Lease)
		losses, clean int32
	}{
		"no loss": {func(r *rig, l *holdfast.Lease) { r.want(errors.Join(l.Release(r.ctx), l.Release(r.ctx)), nil) }, 0, 1},
		"an outage at the release": {func(r *rig, l *holdfast.Lease) {
			r.store.set(down)
			r.want(l.Release(r.ctx), holdfast.ErrUnavailable)
		}, 0, 1},
		"found at the release": {func(r *rig, l *holdfast.Lease) {
			remove(r)
			r.want(l.Release(r.ctx), holdfast.ErrLost)
			r.want(l.Release(r.ctx), holdfast.ErrLost)
		}, 1, 0},
		"found by Complete": {func(r *rig, l *holdfast.Lease) { remove(r); r.want(l.Complete(r.ctx, nil), holdfast.ErrLost) }, 1, 0},
		"found by Abandon":  {func(r *rig, l *holdfast.Lease) { remove(r); l.Abandon(r.ctx) }, 1, 0},
		"found by a renewal": {func(r *rig, l *holdfast.Lease) {
			remove(r)
			<-l.Context().Done()
			r.want(l.Release(r.ctx), holdfast.ErrLost)
			r.want(r.client.ReleaseHandle(r.ctx, l.Handle()), holdfast.ErrLost)
		}, 1, 0},
		"found by a repeated release": {func(r *rig, l *holdfast.Lease) {
			r.store.set(down)
			r.want(l.Release(r.ctx), holdfast.ErrUnavailable)
			r.store.set(nil)
			_, _ = r.rival.Break(r.ctx, "a", holdfast.BreakOptions{})
			r.want(l.Release(r.ctx), holdfast.ErrLost)
		}, 1, 1},
		"found by its handle": {func(r *rig, l *holdfast.Lease) {
			handle := l.Detach()
			remove(r)
			_, err := r.client.Resume(r.ctx, handle)
			r.want(err, holdfast.ErrLost)
			r.want(r.client.ReleaseHandle(r.ctx, handle), holdfast.ErrLost)
		}, 1, 1},
		"found by its handle and then itself": {func(r *rig, l *holdfast.Lease) {
			remove(r)
			r.want(r.client.ReleaseHandle(r.ctx, l.Handle()), holdfast.ErrLost)
			r.want(l.Release(r.ctx), holdfast.ErrLost)
		}, 1, 1},
		"a handle released twice": {func(r *rig, l *holdfast.Lease) {
			r.want(r.client.ReleaseHandle(r.ctx, l.Detach()), nil)
			r.want(r.client.ReleaseHandle(r.ctx, l.Handle()), holdfast.ErrLost)
		}, 0, 1},
	} {
		t.Run(name, func(t *testing.T) {
			var logged lossLines
			var losses, clean atomic.Int32
			inFakeTime(t, func(r *rig) {
				c.end(r, r.take(r.client, "a", holdfast.WithOnce(time.Hour), holdfast.WithTTL(time.Minute)))
			}, holdfast.WithLogger(slog.New(slog.NewTextHandler(&logged, nil))), holdfast.WithObserver(holdfast.Observer{
				Ended: func(_ context.Context, e holdfast.EndEvent) {
					if e.Name != "a" || e.Token == 0 {
						t.Errorf("the event is %+v", e)
					}
					if e.Err != nil {
						losses.Add(1)
					} else {
						clean.Add(1)
					}
				},
			}))
			if logged.Load() != c.losses || losses.Load() != c.losses || clean.Load() != c.clean {
				t.Fatalf("%d losses were logged, and observers saw %d and %d clean ends; want %d and %d", logged.Load(), losses.Load(), clean.Load(), c.losses, c.clean)
			}
		})
	}
}
