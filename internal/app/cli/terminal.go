//go:build unix

package cli

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// A terminal is the descriptor of the controlling terminal, or -1, on which every
// method does nothing.
type terminal int

func openTerminal() terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return -1
	}
	return terminal(fd)
}

func (t terminal) exists() bool { return t >= 0 }

func (t terminal) close() { _ = unix.Close(int(t)) }

// ownsTerminal reports whether file is the controlling terminal, with this
// process in the foreground.
func ownsTerminal(file *os.File) bool { return terminal(file.Fd()).belongsTo(syscall.Getpgrp()) }

func (t terminal) belongsTo(group int) bool {
	foreground, err := unix.IoctlGetInt(int(t), unix.TIOCGPGRP)
	return err == nil && group != 0 && foreground == group
}

// pass moves the terminal between process groups, if the first one has it.
func (t terminal) pass(from, to int) bool { return t.belongsTo(from) && t.give(to) }

func (t terminal) give(group int) bool {
	return unix.IoctlSetPointerInt(int(t), unix.TIOCSPGRP, group) == nil
}
