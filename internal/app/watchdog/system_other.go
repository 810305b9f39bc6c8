//go:build unix && !linux

package watchdog

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const sharedClock = unix.CLOCK_MONOTONIC

func executable() (string, error) { return os.Executable() }

// Only Linux has these. Elsewhere init adopts orphans, and only the command's group can be found.
func adoptOrphans()                      {}
func dieWithParent(*syscall.SysProcAttr) {}
func descendants(uint64) []process       { return nil }
func birthOf(int) uint64                 { return 0 }

// Ancestors returns none, since this system has no /proc to tell them.
func Ancestors() []int { return nil }
