package lifetime

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

var errClosed = errors.New("closed")

func TestEndInterruptsEveryKindOfWait(t *testing.T) {
	for name, wait := range map[string]func(context.Context, *Lifetime) error{
		"Sleep": func(ctx context.Context, l *Lifetime) error { return l.Sleep(ctx, time.Hour, nil) },
		"Await": func(ctx context.Context, l *Lifetime) error {
			_, err := Await(ctx, l, make(chan int))
			return err
		},
		"Run": func(ctx context.Context, l *Lifetime) error {
			_, err := Run(ctx, l, func() (int, error) {
				time.Sleep(500 * time.Millisecond)
				return 1, nil
			})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := New(errClosed)
				defer l.Wait()
				brief, cancel := context.WithTimeout(t.Context(), time.Millisecond)
				defer cancel()
				if err := wait(brief, l); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("at the deadline it returned %v", err)
				}
				time.AfterFunc(time.Millisecond, l.End)
				for range 2 {
					if err := wait(t.Context(), l); !errors.Is(err, errClosed) {
						t.Errorf("at the end it returned %v", err)
					}
				}
			})
		})
	}
}

func TestWaitGivesUpOnAGoroutineThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, began := New(errClosed), time.Now()
		l.Go(func() { <-t.Context().Done() })
		l.End()
		l.Go(func() { t.Error("a goroutine started after End") })
		if l.Wait(); time.Since(began) != time.Second {
			t.Errorf("Wait took %v", time.Since(began))
		}
	})
}
