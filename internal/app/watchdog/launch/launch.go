//go:build unix

// Package launch starts the watchdog's process.
//
// Both processes of a run spend most of their start on the set-up of packages. This one
// imports next to nothing, so it is set up first, and lets the two do that at the same time.
package launch

import (
	"os"
	"slices"
	"strconv"
	"syscall"
)

// Name is the watchdog's argv[0], by which it knows what it is. It avoids the
// program's name, so that "pkill -9 -f holdfast" leaves it to do its job.
const Name = "lock-watchdog"

// A Process is a watchdog that waits for orders, and exits if its socket closes.
type Process struct {
	PID    int
	Socket *os.File
}

var early Process

// A wrong guess costs only time: an unused watchdog ends with this process.
func init() {
	const leadingWords = 4 // holdfast --store URL run
	if slices.Contains(os.Args[:min(len(os.Args), leadingWords)], "run") {
		early, _ = Start() // the next call meets the error again
	}
}

// Start returns a new watchdog. No other goroutine may start a process meanwhile, or
// that would inherit the watchdog's socket.
func Start() (p Process, _ error) {
	if p, early = early, p; p.Socket != nil {
		return p, nil
	}
	path, err := executable()
	if err != nil {
		return p, err
	}
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return p, err
	}
	AdoptOrphans() // for the case that the watchdog dies
	// The socket keeps its number, so it displaces no file meant for the command.
	ours, theirs := fds[0], fds[1]
	defer func() { _ = syscall.Close(theirs) }()
	syscall.CloseOnExec(ours)
	pid, err := syscall.ForkExec(path, []string{Name, strconv.Itoa(theirs)}, &syscall.ProcAttr{
		Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setpgid: true},
	})
	if err != nil {
		_ = syscall.Close(ours)
		return p, err
	}
	return Process{PID: pid, Socket: os.NewFile(uintptr(ours), "watchdog")}, nil
}
