package history

import (
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast-lock/holdfast/locktest"
)

func TestHistoryIsBoundedKeepsItsLastSuccessAndExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		locks, job, began := locktest.New(t), strings.Repeat("j", 512), time.Now()
		var writers sync.WaitGroup
		for token := range int64(2 * MostRuns) {
			run := Run{Token: token + 1, Start: began, Outcome: Failed, Expires: began.Add(time.Hour)}
			if token == 0 {
				run.Outcome = Succeeded
			}
			writers.Go(func() {
				if err := Write(t.Context(), locks.Client, job, run); err != nil {
					t.Error(err)
				}
			})
		}
		writers.Wait()
		runs, err := Read(t.Context(), locks.Client, job)
		if err != nil || len(runs) != MostRuns+1 || runs[0].Token != 2*MostRuns || runs[MostRuns-1].Token != MostRuns+1 || !LastSuccess(runs).Equal(began) {
			t.Fatalf("%d runs, %v", len(runs), err)
		}
		time.Sleep(time.Hour + time.Second)
		for status, err := range locks.List(t.Context(), "") {
			t.Errorf("%+v is left, %v", status, err)
		}
	})
}

func TestRunWhoseLockIsGoneIsLost(t *testing.T) {
	locks := locktest.New(t)
	lease, _ := locks.Acquire(t.Context(), "job")
	if err := Write(t.Context(), locks.Client, "job", Run{Token: lease.Token(), Outcome: Running, Expires: time.Now().Add(time.Hour)}); err != nil {
		t.Fatal(err)
	}
	before, _ := Read(t.Context(), locks.Client, "job")
	locks.Lose("job")
	if after, _ := Read(t.Context(), locks.Client, "job"); before[0].Outcome != Running || after[0].Outcome != Lost {
		t.Errorf("it was %+v, and then %+v", before, after)
	}
}
