package drivertest

import (
	"context"
	"crypto/rand"
	"regexp"
	"runtime/pprof"
	"strconv"
	"strings"
	"testing"
)

// A goroutineGroup is some goroutines and all that they start, told by an inherited
// profiler label. A count of the whole process would include the tests that run beside.
type goroutineGroup string

func newGoroutineGroup() goroutineGroup { return goroutineGroup(rand.Text()) }

// join adds the calling goroutine.
func (g goroutineGroup) join() {
	pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), pprof.Labels("group", string(g))))
}

func (g goroutineGroup) size(t *testing.T) (size int) {
	var profile strings.Builder
	if err := pprof.Lookup("goroutine").WriteTo(&profile, 1); err != nil {
		t.Fatal(err)
	}
	stacks := regexp.MustCompile(`(?m)^(\d+) @.*\n# labels:.*` + string(g))
	for _, stack := range stacks.FindAllStringSubmatch(profile.String(), -1) {
		count, _ := strconv.Atoi(stack[1]) // it is all digits
		size += count
	}
	return size
}
