//go:build unix

package watchdog

import (
	"os"
	"os/exec"
	"syscall"
)

// A witness is an idle process in the command's group. A terminal signals that group
// directly, and a command that catches Ctrl-C leaves no trace of it. The witness dies.
type witness struct {
	pid   int // 0 if there is none
	input *os.File
}

// startWitness returns none if it fails, and the command runs all the same.
func startWitness(group int) witness {
	path, err := exec.LookPath("cat")
	if err != nil {
		return witness{}
	}
	r, w, err := os.Pipe()
	if err != nil {
		return witness{}
	}
	defer r.Close()
	pid, _ := syscall.ForkExec(path, []string{"cat"}, &syscall.ProcAttr{
		Files: []uintptr{r.Fd(), 2, 2}, Sys: &syscall.SysProcAttr{Setpgid: true, Pgid: group},
	})
	return witness{pid: pid, input: w}
}

// dismiss lets it exit, which it does only after acting on a signal that has come.
func (w witness) dismiss() {
	if w.input != nil {
		_ = w.input.Close()
	}
}

// sawInterrupt leaves out SIGTERM, with which scripts end their own helpers.
func sawInterrupt(status syscall.WaitStatus) bool {
	return status.Signaled() && IsEnding(status.Signal()) && status.Signal() != syscall.SIGTERM
}
