package sqltable

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestLockThatHasGoneIsNotBlamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w Waits
		ctx, tries := t.Context(), 0
		go func() {
			_ = w.Retry(ctx, nil, func() error {
				if tries++; tries == 1 {
					return ErrLocked
				}
				return w.Borrow(1, 1, func() error { <-ctx.Done(); return ctx.Err() }, nil)
			})
		}()
		time.Sleep(time.Second)
		if err := w.explain(context.DeadlineExceeded, time.Now()); !strings.Contains(err.Error(), "no free connection") {
			t.Errorf("got %v, want the pool as the cause", err)
		}
	})
}

func TestPoolIsBlamedAfterItsLastConnectionWasMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w Waits
		timeOut := func() error { time.Sleep(time.Second); return context.DeadlineExceeded }
		_ = w.Borrow(0, 1, timeOut, nil)
		began := time.Now()
		if err := w.explain(w.Borrow(1, 1, timeOut, nil), began); !strings.Contains(err.Error(), "no free connection") {
			t.Errorf("got %v, want the pool as the cause", err)
		}
	})
}
