package holdfast_test

import (
	"context"
	"testing"
	"time"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/store/memstore"
)

func TestOnlyAWaitForOneselfIsRefused(t *testing.T) {
	shared, exclusive := holdfast.WithShared(), holdfast.WithOwner("")
	one, two := holdfast.WithLimit(1), holdfast.WithLimit(2)
	queue := func(r *rig, opt holdfast.Option) {
		inBackground(func() error {
			return r.rival.Do(r.ctx, "a", func(context.Context, *holdfast.Lease) error { return nil }, opt)
		})
	}
	holdForAWhile := func(r *rig, c *holdfast.Client, opt holdfast.Option) {
		r.take(c, "a", opt, holdfast.WithoutRenewal())
	}
	for name, c := range map[string]struct {
		held  []holdfast.Option
		setUp func(*rig) (asker *holdfast.Client)
		asked holdfast.Option
		want  error
	}{
		"a limit of one":        {[]holdfast.Option{one}, nil, one, holdfast.ErrInvalid},
		"a limit of two, twice": {[]holdfast.Option{two, two}, nil, two, holdfast.ErrInvalid},
		"a limit of two, once":  {[]holdfast.Option{two}, nil, two, nil},
		"shared behind a writer": {[]holdfast.Option{shared}, func(r *rig) *holdfast.Client {
			queue(r, exclusive)
			return r.client
		}, shared, holdfast.ErrInvalid},
		"counted behind a reader": {[]holdfast.Option{two}, func(r *rig) *holdfast.Client {
			queue(r, shared)
			return r.client
		}, two, holdfast.ErrInvalid},
		"counted behind those who will leave": {[]holdfast.Option{two}, func(r *rig) *holdfast.Client {
			holdForAWhile(r, r.client, two)
			queue(r, two)
			return r.client
		}, two, nil},
		"through another client":     {[]holdfast.Option{exclusive}, func(r *rig) *holdfast.Client { return r.rival }, exclusive, holdfast.ErrInvalid},
		"to read, by another client": {[]holdfast.Option{exclusive}, func(r *rig) *holdfast.Client { return r.rival }, shared, holdfast.ErrInvalid},
		"the same name, another store": {[]holdfast.Option{exclusive}, func(r *rig) *holdfast.Client {
			time.Sleep(time.Second) // in fake time, both stores would give the same token
			other := holdfast.New(memstore.New())
			r.Cleanup(func() { _ = other.Close() })
			holdForAWhile(r, other, exclusive)
			return other
		}, exclusive, nil},
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(r *rig) {
				ctx, asker := r.ctx, r.client
				for _, opt := range c.held {
					lease, err := r.client.Acquire(ctx, "a", opt)
					r.want(err, nil)
					ctx = lease.Context()
				}
				if c.setUp != nil {
					asker = c.setUp(r)
				}
				before, _ := r.rival.Status(r.ctx, "a")
				began := time.Now()
				_, err := asker.Acquire(ctx, "a", c.asked, holdfast.WithMaxWait(time.Hour))
				r.want(err, c.want)
				if after, _ := r.rival.Status(r.ctx, "a"); err != nil && (time.Since(began) != 0 || len(after.Waiters) != len(before.Waiters)) {
					r.Fatalf("it took %v and left %+v", time.Since(began), after)
				}
			})
		})
	}
}
