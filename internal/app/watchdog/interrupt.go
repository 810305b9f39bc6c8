//go:build unix

package watchdog

import (
	"os"
	"os/exec"
	"syscall"
)

// An interruptDetector is an idle process in the command's group. A terminal signals that
// group directly, and a command that catches Ctrl-C leaves no trace of it. The detector dies.
type interruptDetector struct {
	pid   int // 0 if there is none
	input *os.File
}

// startInterruptDetector returns none if it fails, and the command runs all the same.
func startInterruptDetector(group int) interruptDetector {
	path, err := exec.LookPath("cat")
	if err != nil {
		return interruptDetector{}
	}
	r, w, err := os.Pipe()
	if err != nil {
		return interruptDetector{}
	}
	defer r.Close()
	pid, _ := syscall.ForkExec(path, []string{"cat"}, &syscall.ProcAttr{
		Files: []uintptr{r.Fd(), 2, 2}, Sys: &syscall.SysProcAttr{Setpgid: true, Pgid: group},
	})
	return interruptDetector{pid: pid, input: w}
}

// stop lets it exit, which it does only after acting on a signal that has come.
func (d interruptDetector) stop() {
	if d.input != nil {
		_ = d.input.Close()
	}
}

// sawInterrupt leaves out SIGTERM, with which scripts end their own helpers.
func sawInterrupt(status syscall.WaitStatus) bool {
	return status.Signaled() && IsEnding(status.Signal()) && status.Signal() != syscall.SIGTERM
}
