//go:build unix && !linux

package watchdog

import (
	"syscall"

	"golang.org/x/sys/unix"
)

const sharedClock = unix.CLOCK_MONOTONIC

// Only Linux has these. Elsewhere only the command's group can be found.
func dieWithParent(*syscall.SysProcAttr) {}
func descendants(uint64) []process       { return nil }
func birthOf(int) uint64                 { return 0 }

// Ancestors returns none, since this system has no /proc to tell them.
func Ancestors() []int { return nil }
