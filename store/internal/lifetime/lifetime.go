// Package lifetime ends a store's calls, waits and goroutines when the store is closed.
package lifetime

import (
	"context"
	"sync"
	"time"
)

// A Lifetime is a context that ends with its store.
type Lifetime struct {
	context.Context
	cancel context.CancelFunc
	closed error

	starting   sync.RWMutex // orders the start of a goroutine against End
	goroutines sync.WaitGroup
}

// New returns a lifetime whose waits fail with closed once it has ended.
func New(closed error) *Lifetime {
	ctx, cancel := context.WithCancel(context.Background())
	return &Lifetime{Context: ctx, cancel: cancel, closed: closed}
}

// End may be called again.
func (l *Lifetime) End() {
	l.starting.Lock()
	defer l.starting.Unlock()
	l.cancel()
}

// Wait waits for the goroutines of [Lifetime.Go] after End, for a second at most.
func (l *Lifetime) Wait() {
	patience, stopped := context.WithTimeout(context.Background(), time.Second)
	go func() {
		defer stopped()
		l.goroutines.Wait()
	}()
	<-patience.Done()
}

// Go runs f on a goroutine, unless the lifetime has ended.
func (l *Lifetime) Go(f func()) {
	l.starting.RLock()
	defer l.starting.RUnlock()
	if l.Err() == nil {
		l.goroutines.Go(f)
	}
}

// Check returns why a call must not start or go on, or nil.
func (l *Lifetime) Check(ctx context.Context) error {
	if l.Err() != nil {
		return l.closed
	}
	return ctx.Err()
}

// Bind returns a context that also ends with the lifetime.
func (l *Lifetime) Bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(l, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// Sleep returns nil after d, or sooner if wake delivers, which may be nil.
func (l *Lifetime) Sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) error {
	select {
	case <-time.After(d):
		return nil
	case <-wake:
		return nil
	case <-ctx.Done():
	case <-l.Done():
	}
	return l.Check(ctx)
}

// Await blocks until ready delivers, or until ctx or the lifetime ends.
func Await[T any](ctx context.Context, l *Lifetime, ready <-chan T) (value T, _ error) {
	select {
	case value = <-ready:
		return value, nil
	case <-ctx.Done():
	case <-l.Done():
	}
	return value, l.Check(ctx)
}

// Run is for a call that cannot be interrupted. If Run gives up, the call runs on.
func Run[T any](ctx context.Context, l *Lifetime, call func() (T, error)) (none T, _ error) {
	var value T
	done := make(chan error, 1)
	if ctx.Err() == nil {
		l.Go(func() {
			var err error
			value, err = call()
			done <- err
		})
	}
	err, interruption := Await(ctx, l, done)
	if interruption != nil {
		return none, interruption
	}
	return value, err
}
