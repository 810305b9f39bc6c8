package lockcron

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/locktest"
)

func TestEachTickRunsOnOneReplicaAndNeverBesideAnother(t *testing.T) {
	for length, want := range map[time.Duration]int32{0: 10, 90 * time.Second: 5} {
		synctest.Test(t, func(t *testing.T) {
			locks := locktest.New(t)
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute+time.Second)
			defer cancel()
			var runs atomic.Int32
			var replicas sync.WaitGroup
			for range 3 {
				replicas.Go(func() {
					_ = Every(ctx, locks.Client, "report", time.Minute, func(context.Context, *holdfast.Lease) error {
						runs.Add(1)
						time.Sleep(length)
						return nil
					}, func(err error) { t.Error(err) })
				})
			}
			if replicas.Wait(); runs.Load() != want {
				t.Errorf("a job of %v ran %d times in ten ticks", length, runs.Load())
			}
		})
	}
}

func TestReplicaWhoseClockIsBehindFindsItsTickTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		locks, tick, failure := locktest.New(t), time.Now(), errors.New("failed")
		job := func(context.Context, *holdfast.Lease) error { return failure }
		if ran, err := Run(t.Context(), locks.Client, "report", tick, job); !ran || !errors.Is(err, failure) {
			t.Fatal(ran, err)
		}
		time.Sleep(time.Minute)
		if ran, err := Run(t.Context(), locks.Client, "report", tick.In(time.FixedZone("", 3600)), job); ran || err != nil {
			t.Fatal(ran, err)
		}
	})
}

func TestElectorHandsOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		locks := locktest.New(t)
		first := NewElector(locks.Client, "scheduler")
		synctest.Wait()
		second := NewElector(locks.Client, "scheduler")
		defer first.Close()
		defer second.Close()
		leaders := func() [2]bool {
			synctest.Wait()
			return [2]bool{first.IsLeader(t.Context()) == nil, second.IsLeader(t.Context()) == nil}
		}
		before := leaders()
		if locks.Lose("scheduler"); before != [2]bool{true, false} || leaders() != [2]bool{false, true} {
			t.Errorf("the leaders were %v, and after a loss %v", before, leaders())
		}
	})
}
