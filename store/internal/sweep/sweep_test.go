package sweep

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestWhenSweepsRun(t *testing.T) {
	for name, c := range map[string]struct {
		sweep func(context.Context) error
		want  string
	}{
		"at prompts, ticks and the close": {func(context.Context) error { return nil }, "[1s 2s 10s 11s] closed at 11s"},
		"only at ticks after a failure":   {func(context.Context) error { return errors.New("denied") }, "[1s 10s] closed at 11s"},
		"not far past the close":          {func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }, "[1s] closed at 11.2s"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var times []time.Duration
				began := time.Now()
				s := Schedule{Every: 10 * time.Second, AfterClose: 200 * time.Millisecond, Sweep: func(ctx context.Context) error {
					if ctx.Err() == nil {
						times = append(times, time.Since(began))
					}
					return c.sweep(ctx)
				}}
				s.Start()
				for _, pause := range []time.Duration{time.Second, time.Second, 9 * time.Second} {
					time.Sleep(pause)
					s.Prompt()
				}
				s.Close()
				if got := fmt.Sprint(times, " closed at ", time.Since(began)); got != c.want {
					t.Fatalf("got %s, want %s", got, c.want)
				}
			})
		})
	}
}
