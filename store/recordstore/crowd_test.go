package recordstore_test

import (
	"context"
	"io"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/store/recordstore"
)

func TestLongQueueStaysShortInTheRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		records := newTable()
		c := open(t, records, recordstore.Options{})
		c.join(request("a"), driver.Holding)
		for range 2000 {
			c.join(request("a"), driver.Waiting)
		}
		if record, _, _ := records.Get(t.Context(), "a"); len(record.Data) > 8<<10 {
			t.Fatalf("the record has %d bytes", len(record.Data))
		}
	})
}

func TestUnlistedWaitersOfADeadClientHoldUpOthersForOneTTL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		records := newTable()
		dying, rival := open(t, records, recordstore.Options{}), open(t, records, recordstore.Options{})
		for i := range 300 {
			req := request("a")
			req.TTL = 10 * time.Second
			dying.join(req, map[bool]driver.Standing{true: driver.Holding, false: driver.Waiting}[i == 0])
		}
		began, last := time.Now(), request("a")
		rival.join(last, driver.Waiting)
		_ = dying.store.Close()
		if answer, err := rival.store.Watch(t.Context(), last.Ref); answer.Standing != driver.Holding || time.Since(began) > 11*time.Second {
			t.Fatalf("Watch = %v, %v after %v", answer.Standing, err, time.Since(began))
		}
	})
}

// Replies are lost, writes arrive late or never, and some callers give up.
func TestCrowdKeepsItsOrderOverABadNetwork(t *testing.T) {
	for seed := range uint64(8) {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex
			random, records := rand.New(rand.NewPCG(seed, 0)), newTable()
			pick := func(n int) int {
				mu.Lock()
				defer mu.Unlock()
				return random.IntN(n)
			}
			var late, crowd sync.WaitGroup
			defer late.Wait()
			clients := make([]*holdfast.Client, 3)
			for i := range clients {
				clients[i] = holdfast.New(recordstore.New(unreliable{records, pick, &late}, recordstore.Options{}))
				defer clients[i].Close()
			}
			holder, err := clients[0].Acquire(t.Context(), "a")
			if err != nil {
				t.Fatal(err)
			}
			var inside, lastPlace atomic.Int64
			for place := range int64(200) {
				queued, hasQueued := context.WithCancel(t.Context())
				client, patience := clients[pick(len(clients))], time.Hour
				if pick(5) == 0 {
					patience = time.Duration(1+pick(60)) * time.Second
				}
				crowd.Go(func() {
					defer hasQueued()
					err := client.Do(t.Context(), "a", func(context.Context, *holdfast.Lease) error {
						if before := lastPlace.Swap(place); inside.Add(1) > 1 || before > place {
							t.Errorf("seed %d: waiter %d holds after %d, or beside it", seed, place, before)
						}
						time.Sleep(100 * time.Millisecond)
						inside.Add(-1)
						return nil
					}, holdfast.WithMaxWait(patience), holdfast.OnWait(func(*holdfast.BusyError) { hasQueued() }))
					if err != nil && patience == time.Hour {
						t.Errorf("seed %d: waiter %d: %v", seed, place, err)
					}
				})
				<-queued.Done()
			}
			time.Sleep(40 * time.Second) // longer than a TTL
			if err := holder.Release(t.Context()); err != nil {
				t.Error(err)
			}
			crowd.Wait()
		})
	}
}

type unreliable struct {
	*table
	pick func(n int) int
	late *sync.WaitGroup
}

func (u unreliable) Swap(ctx context.Context, w recordstore.Write) (string, error) {
	time.Sleep(time.Millisecond)
	switch u.pick(40) {
	case 0:
		_, _ = u.table.Swap(ctx, w)
	case 1:
		u.late.Go(func() {
			time.Sleep(time.Duration(u.pick(20)) * time.Millisecond)
			_, _ = u.table.Swap(context.WithoutCancel(ctx), w)
		})
	case 2:
	default:
		return u.table.Swap(ctx, w)
	}
	return "", io.ErrUnexpectedEOF
}
