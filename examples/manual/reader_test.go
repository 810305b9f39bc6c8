//go:build unix

package manual

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
)

// shared is what all recipes use.
type shared struct{ program, checkout string }

func newShared(t *testing.T) shared {
	root, err := filepath.Abs(checkout)
	if err != nil {
		t.Fatal(err)
	}
	return shared{testserver.BuildHoldfast(t), root}
}

// A reader follows one block in a directory and on servers of its own.
type reader struct {
	*testing.T
	shared
	block, dir string
	env        []string
	redis      func() *testserver.Redis
}

func newReader(t *testing.T, s shared, block string) *reader {
	t.Parallel()
	r := &reader{T: t, shared: s, block: block, dir: testserver.Dir(t)}
	r.redis = sync.OnceValue(func() *testserver.Redis { return testserver.StartRedis(t) })
	r.env = []string{
		"PATH=" + r.dir + ":" + filepath.Dir(s.program) + ":" + os.Getenv("PATH"), "SHELL=/bin/sh",
		"HOLDFAST_STORE=file://" + r.dir + "/locks",
		"GOFLAGS=-trimpath", "CGO_ENABLED=0", // as for the program, whose compiled packages then serve again
	}
	return r
}

func (r *reader) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// replace takes pairs of a text that the block must have, and what to put in its place.
func (r *reader) replace(pairs ...string) {
	r.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(r.block, pairs[i]) {
			r.Fatalf("the block has no %q:\n%s", pairs[i], r.block)
		}
	}
	r.block = strings.NewReplacer(pairs...).Replace(r.block)
}

// lines returns the block's commands, without comments. There must be n.
func (r *reader) lines(n int) []string {
	r.Helper()
	joined := regexp.MustCompile(`(?m) +# .*$`).ReplaceAllString(strings.ReplaceAll(r.block, "\\\n", ""), "")
	lines := strings.Split(strings.TrimSpace(joined), "\n")
	if len(lines) != n {
		r.Fatalf("the test knows of %d commands, and the block has %q", n, lines)
	}
	return lines
}

func (r *reader) freeAddr() string { return testserver.Addr(testserver.Port(r)) }

func (r *reader) write(name, content string) string {
	path := filepath.Join(r.dir, name)
	r.check(os.WriteFile(path, []byte(content), 0o700))
	return path
}

// job makes a program that notes in the log that it ran under a lock, and then exits.
func (r *reader) job(name string, code int) string {
	return r.write(name, fmt.Sprintf("#!/bin/sh\necho \"%s${HOLDFAST_NAME:+ under $HOLDFAST_NAME}\" >> %s/log\nexit %d\n", name, r.dir, code))
}

// wantLog checks what the jobs have noted since the last call.
func (r *reader) wantLog(lines ...string) {
	r.Helper()
	log, _ := os.ReadFile(filepath.Join(r.dir, "log")) // there is none if nothing ran
	if r.write("log", ""); strings.TrimSpace(string(log)) != strings.Join(lines, "\n") {
		r.Fatalf("the jobs noted %q, want %q", log, lines)
	}
}

// wantLoopback keeps a block that has gained an address from sending anything there.
func (r *reader) wantLoopback(text string) {
	r.Helper()
	for _, url := range regexp.MustCompile(`\w://(?:[^@/\s]*@)?([^/?\s'"]*)`).FindAllStringSubmatch(text, -1) {
		if !regexp.MustCompile(`^(127\.0\.0\.1:\d{5},?)*$`).MatchString(url[1]) {
			r.Fatalf("%s is not a server of the test's, in %s", url[1], text)
		}
	}
}

// run runs a script that must exit with code and print the texts, and returns its output.
func (r *reader) run(script string, code int, texts ...string) string {
	r.Helper()
	r.wantLoopback(script)
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir, cmd.Env = r.dir, append(os.Environ(), r.env...)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code {
		r.Fatalf("%s\nended with %v, want %d:\n%s", script, err, code, output)
	}
	for _, text := range texts {
		if !strings.Contains(string(output), text) {
			r.Fatalf("%s\ndid not print %q:\n%s", script, text, output)
		}
	}
	return string(output)
}

// serve runs a command until the test ends, and returns when it listens.
func (r *reader) serve(command, addr string) {
	r.Helper()
	r.wantLoopback(command)
	testserver.Run(r, testserver.Command{
		Path: "sh", Args: []string{"-c", "cd " + r.dir + " && " + command}, Env: r.env, Ready: testserver.Listening(addr),
	})
}

// inCheckout makes a script run where the manual expects it to.
func (r *reader) inCheckout(script string) string { return "cd '" + r.checkout + "' && " + script }
