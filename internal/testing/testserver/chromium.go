//go:build unix

package testserver

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// A Browser is a headless Chromium with a profile of its own.
type Browser struct {
	path, profile string
}

// NewBrowser finds Chromium.
func NewBrowser(o Owner) Browser {
	o.Helper()
	return Browser{path: Program(o, "chromium"), profile: Dir(o)}
}

// Render loads a page, lets its scripts run and returns its DOM.
func (b Browser) Render(url string, flags ...string) (string, error) {
	flags = append(flags, "--headless", "--dump-dom", "--user-data-dir="+b.profile, "--disable-gpu", "--disable-quic",
		"--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
		// Whatever else Chromium wants to reach, it gets only loopback.
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, b.path, append(flags, url)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 10 * time.Second
	var complaints strings.Builder
	cmd.Stderr = &complaints
	dom, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("chromium: %w\n%s", err, &complaints)
	}
	return string(dom), nil
}
