//go:build unix

package endtoend

import (
	"os/exec"
	"regexp"
	"strconv"
	"testing"

	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
)

// Every `holdfast run` pays for the initialisation of every store's client.
func TestPackagesDoLittleAtStart(t *testing.T) {
	const mostAllocations = 23_000
	cmd := exec.Command(testserver.BuildHoldfast(t), "--version")
	cmd.Env = []string{"GODEBUG=inittrace=1"}
	trace, err := cmd.CombinedOutput()
	total := 0
	for _, match := range regexp.MustCompile(`(\d+) allocs`).FindAllSubmatch(trace, -1) {
		count, _ := strconv.Atoi(string(match[1]))
		total += count
	}
	if err != nil || total == 0 || total > mostAllocations {
		t.Errorf("%d allocations before main, want up to %d: %v\n%s", total, mostAllocations, err, trace)
	}
}
