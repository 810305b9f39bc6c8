//go:build unix

package watchdog

import (
	"encoding/json"
	"errors"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// The watchdog takes over in init, so that it does not wait for the set-up of
// packages that it never uses. Init also runs on the main thread, whose life the
// command's parent-death signal follows.
func init() {
	if len(os.Args) != 2 || os.Args[0] != processName {
		return
	}
	fd, err := strconv.Atoi(os.Args[1])
	if err != nil {
		os.Exit(2)
	}
	syscall.CloseOnExec(fd)
	serve(os.NewFile(uintptr(fd), "holdfast"))
	os.Exit(0)
}

const (
	// longestNap bounds how late a timer can be after the machine has slept.
	longestNap = 100 * time.Millisecond
	// stragglerWait lets a helper, such as the tee of a pipeline, finish by itself.
	stragglerWait = 200 * time.Millisecond
	never         = instant(1<<63 - 1)
)

func serve(socket *os.File) {
	// Caught and not ignored, because the command would inherit "ignore".
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM} {
		if !signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
	adoptOrphans()

	orders, news := json.NewDecoder(socket), json.NewEncoder(socket)
	var first order
	for first.Path == nil { // a renewal can come before the command
		if orders.Decode(&first) != nil {
			return
		}
	}
	later := readOrders(orders)
	carryOut(first, later, func(event Event) { _ = news.Encode(event) })

	if len(first.Scratch) > 0 {
		for open := true; open; { // holdfast may yet read the file
			_, open = <-later
		}
		_ = os.Remove(string(first.Scratch))
	}
}

// carryOut runs the command, and returns when it has reported the ending.
func carryOut(first order, later <-chan order, report func(Event)) {
	if now() >= first.KillAt-instant(first.Grace) {
		report(Event{Ended: &Ending{StartError: syscall.ETIMEDOUT, Stopped: Deadline}})
		return
	}
	pid, err := start(first)
	if err != nil {
		errno := syscall.EINVAL
		errors.As(err, &errno)
		report(Event{Ended: &Ending{StartError: errno}})
		return
	}
	report(Event{Group: pid})

	g := group{id: pid, grace: instant(first.Grace), deadline: first.KillAt, limit: never, sweepAt: never, killAt: never}
	if first.AtMost > 0 {
		g.limit = now() + instant(first.AtMost)
	}
	g.supervise(later, reap(pid), report)
	report(Event{Ended: &g.ending})
}

func start(o order) (pid int, err error) {
	var args []string
	for _, arg := range o.Args {
		args = append(args, string(arg))
	}
	env := slices.DeleteFunc(os.Environ(), func(inherited string) bool {
		name, _, _ := strings.Cut(inherited, "=")
		return slices.ContainsFunc(o.Env, func(added string) bool { return strings.HasPrefix(added, name+"=") })
	})
	attr := &syscall.ProcAttr{
		Env: append(env, o.Env...), Files: []uintptr{0, 1, 2},
		Sys: &syscall.SysProcAttr{Setpgid: true, Foreground: o.Foreground},
	}
	dieWithParent(attr.Sys)
	pid, err = syscall.ForkExec(string(o.Path), args, attr)
	if errors.Is(err, syscall.ENOEXEC) {
		// A script without #! is for the shell, as it is with execvp.
		return syscall.ForkExec("/bin/sh", append([]string{"sh", string(o.Path)}, args[1:]...), attr)
	}
	return pid, err
}

// readOrders closes its channel when holdfast has gone.
func readOrders(decoder *json.Decoder) <-chan order {
	orders := make(chan order)
	go func() {
		defer close(orders)
		for {
			var o order
			if decoder.Decode(&o) != nil {
				return
			}
			orders <- o
		}
	}()
	return orders
}

// reap collects every child, and reports on the command.
func reap(command int) <-chan syscall.WaitStatus {
	statuses := make(chan syscall.WaitStatus)
	go func() {
		for {
			var status syscall.WaitStatus
			switch pid, err := syscall.Wait4(-1, &status, syscall.WUNTRACED, nil); {
			case pid == command:
				statuses <- status
			case errors.Is(err, syscall.ECHILD):
				return
			}
		}
	}()
	return statuses
}

// A group is the command and the processes that it started.
type group struct {
	id       int
	grace    instant
	deadline instant // of the lease
	limit    instant // of --at-most
	sweepAt  instant // for stragglers; never until the command has exited
	killAt   instant // never until the group is being stopped
	ending   Ending
}

func (g *group) supervise(orders <-chan order, statuses <-chan syscall.WaitStatus, report func(Event)) {
	for !g.exited() || !errors.Is(syscall.Kill(-g.id, 0), syscall.ESRCH) {
		nap := min(g.enforce(), longestNap)
		if g.exited() {
			nap = min(nap, 2*time.Millisecond) // nothing announces that a group is empty
		}
		select {
		case <-time.After(nap):
		case status := <-statuses:
			if status.Stopped() {
				report(Event{Suspended: status.StopSignal()})
			} else {
				g.ending.Status, g.sweepAt = status, now()+instant(stragglerWait)
			}
		case o, open := <-orders:
			switch {
			case !open:
				orders, g.killAt = nil, 0
			case o.Stop:
				g.stop(Ordered)
			case o.Signal != 0:
				g.signal(o.Signal)
			default:
				g.deadline = max(g.deadline, o.KillAt)
			}
		}
	}
}

func (g *group) exited() bool { return g.sweepAt != never }

// enforce sends the signals that are due, and returns the time until the next.
func (g *group) enforce() time.Duration {
	t, termAt := now(), g.deadline-g.grace
	switch {
	case t >= termAt:
		g.stop(Deadline)
	case t >= g.limit:
		g.stop(TimeLimit)
	case t >= g.sweepAt:
		g.stop(NotStopped)
	}
	if g.killAt == never {
		return time.Duration(min(termAt, g.limit, g.sweepAt) - t)
	}
	if left := min(g.killAt, g.deadline) - t; left > 0 {
		return time.Duration(left)
	}
	g.signal(syscall.SIGKILL)
	return longestNap
}

func (g *group) stop(reason Reason) {
	if g.killAt != never {
		return
	}
	if g.exited() {
		g.ending.Stragglers = true
	} else {
		g.ending.Stopped = reason
	}
	g.killAt = now() + g.grace
	// Past the deadline, as after a sleep of the machine, nothing may run again.
	if now() < g.deadline {
		g.signal(syscall.SIGTERM)
		g.signal(syscall.SIGCONT)
	}
}

func (g *group) signal(s syscall.Signal) { _ = syscall.Kill(-g.id, s) }
