package holdfast

import (
	"context"
	"iter"
	"slices"
)

// A leaseContext ends with its lease and knows which lease that is.
type leaseContext struct {
	context.Context
	lease *Lease
}

// Err reads the clock, because after a pause the work can run before the timer.
func (c *leaseContext) Err() error {
	_ = c.lease.Err()
	return c.Context.Err()
}

type leaseKey struct{}

func (c *leaseContext) Value(key any) any {
	if key == (leaseKey{}) {
		return c
	}
	return c.Context.Value(key)
}

func innermostLease(ctx context.Context) *leaseContext {
	c, _ := ctx.Value(leaseKey{}).(*leaseContext)
	return c
}

// FromContext returns the lease under which ctx runs, or nil. That is set in the
// function of [Client.Do] or [Client.Once], and in [Lease.Context].
func FromContext(ctx context.Context) *Lease {
	if c := innermostLease(ctx); c != nil {
		return c.lease
	}
	return nil
}

// Bind returns a child of ctx that also ends with the lease, as the context inside
// [Client.Do] does. Call cancel when the work is over.
func (l *Lease) Bind(ctx context.Context) (bound context.Context, cancel context.CancelFunc) {
	child, cancelChild := context.WithCancelCause(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended {
		cancelChild(l.cause)
	}
	l.bound = append(l.bound, &cancelChild)
	return &leaseContext{child, l}, func() {
		cancelChild(nil)
		l.mu.Lock()
		defer l.mu.Unlock()
		l.bound = slices.DeleteFunc(l.bound, func(f *context.CancelCauseFunc) bool { return f == &cancelChild })
	}
}

// enclosing yields the live leases under which ctx runs, innermost first.
func enclosing(ctx context.Context) iter.Seq[*Lease] {
	return func(yield func(*Lease) bool) {
		for held := innermostLease(ctx); held != nil; held = innermostLease(held.Context) {
			if held.lease.Err() == nil && !yield(held.lease) {
				return
			}
		}
	}
}
