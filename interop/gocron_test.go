package interop

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/holdfast-lock/holdfast/lockcron"
	"github.com/holdfast-lock/holdfast/locktest"
)

func TestGocronRunsAJobOnOneReplica(t *testing.T) {
	for name, c := range map[string]struct {
		option func(*testing.T, *locktest.Locks) gocron.SchedulerOption
		want   int32
	}{
		"no lock": {func(*testing.T, *locktest.Locks) gocron.SchedulerOption { return gocron.WithLocation(time.UTC) }, 15},
		"locker": {func(_ *testing.T, locks *locktest.Locks) gocron.SchedulerOption {
			return gocron.WithDistributedLocker(lockcron.NewLocker[gocron.Lock](locks.Client, 30*time.Second))
		}, 5},
		"elector": {func(t *testing.T, locks *locktest.Locks) gocron.SchedulerOption {
			elector := lockcron.NewElector(locks.Client, "scheduler")
			t.Cleanup(func() { _ = elector.Close() })
			return gocron.WithDistributedElector(elector)
		}, 5},
	} {
		synctest.Test(t, func(t *testing.T) {
			locks := locktest.New(t)
			var runs atomic.Int32
			for range 3 {
				scheduler, err := gocron.NewScheduler(c.option(t, locks))
				if err == nil {
					_, err = scheduler.NewJob(gocron.DurationJob(time.Minute), gocron.NewTask(func() { runs.Add(1) }), gocron.WithName("report"))
				}
				if err != nil {
					t.Fatal(err)
				}
				scheduler.Start()
				defer func() { _ = scheduler.Shutdown() }()
				time.Sleep(time.Second) // the replicas' clocks differ
			}
			if time.Sleep(5*time.Minute + 10*time.Second); runs.Load() != c.want {
				t.Errorf("with %s, three replicas ran five ticks %d times", name, runs.Load())
			}
		})
	}
}
