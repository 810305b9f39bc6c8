package drivertest

import (
	"sync"
	"testing"
)

func TestGroupCountsOnlyItsOwnDescendants(t *testing.T) {
	ours, theirs := newGoroutineGroup(), newGoroutineGroup()
	var parents sync.WaitGroup
	for f, children := range map[goroutineGroup]int{ours: 10, theirs: 100} {
		parents.Go(func() {
			f.join()
			for range children {
				go func() { <-t.Context().Done() }()
			}
		})
	}
	parents.Wait()
	// The parent may not have exited yet.
	if size := ours.size(t); size != 10 && size != 11 {
		t.Fatalf("the group has %d goroutines, want 10", size)
	}
}
