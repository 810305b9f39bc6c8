package filestore

import (
	"crypto/rand"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
)

const (
	long     = time.Hour
	patience = 45 * time.Second
)

// A host is a machine whose clocks stand still until a test moves them.
type host struct {
	dir    string
	boot   bootID
	uptime time.Duration
	wall   time.Time
}

func newHost(t *testing.T) *host {
	return &host{dir: t.TempDir(), boot: bootID{1}, uptime: time.Hour, wall: time.Now()}
}

func (h *host) pass(d time.Duration) { h.uptime, h.wall = h.uptime+d, h.wall.Add(d) }

// reboot moves the wall clock by d. Stores opened before it must not be used again.
func (h *host) reboot(d time.Duration) {
	h.boot[0]++
	h.uptime, h.wall = time.Second, h.wall.Add(d)
}

func (h *host) open(t *testing.T) fixture {
	return openWith(t, h.dir, clock{
		boot: h.boot, uptime: func() time.Duration { return h.uptime }, wall: func() time.Time { return h.wall },
	})
}

// A fixture is a store with calls that fail the test on an error.
type fixture struct {
	*Store
	t *testing.T
}

func open(t *testing.T, dir string) fixture { return openWith(t, dir, systemClock()) }

// openWith returns a store that sweeps only when the test tells it to.
func openWith(t *testing.T, dir string, c clock) fixture {
	t.Helper()
	store, err := newStore(dir, c, long)
	check(t, err)
	t.Cleanup(func() { check(t, store.Close()) })
	return fixture{store, t}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func request(name string) driver.JoinRequest {
	return driver.JoinRequest{Ref: driver.Ref{Name: name, ID: rand.Text()}, Mode: driver.Exclusive, TTL: long}
}

func (f fixture) join(req driver.JoinRequest, want driver.Standing) driver.Answer {
	f.t.Helper()
	answer, err := f.Join(f.t.Context(), req)
	if err != nil || answer.Standing != want {
		f.t.Fatalf("Join(%q) = %v, %v; want %v", req.Name, answer.Standing, err, want)
	}
	return answer
}

func (f fixture) take(name string) (driver.Ref, int64) {
	f.t.Helper()
	req := request(name)
	return req.Ref, f.join(req, driver.Holding).Token
}

func (f fixture) queue(name string) driver.Ref {
	f.t.Helper()
	req := request(name)
	req.Wait = true
	f.join(req, driver.Waiting)
	return req.Ref
}

func (f fixture) leave(req driver.LeaveRequest) {
	f.t.Helper()
	if standing, err := f.Leave(f.t.Context(), req); err != nil || standing != driver.Holding {
		f.t.Fatalf("Leave(%q) = %v, %v", req.Name, standing, err)
	}
}

// cycle takes and releases a name, and returns the token.
func (f fixture) cycle(name string) int64 {
	f.t.Helper()
	ref, token := f.take(name)
	f.leave(driver.LeaveRequest{Ref: ref})
	return token
}

// finish records a name's run-once work as done.
func (f fixture) finish(name, result string) {
	f.t.Helper()
	ref, _ := f.take(name)
	f.leave(driver.LeaveRequest{Ref: ref, Outcome: driver.Done, Result: []byte(result), Remember: 100 * long})
}

func (f fixture) inspect(name string) driver.Snapshot {
	f.t.Helper()
	snapshot, err := f.Inspect(f.t.Context(), name)
	check(f.t, err)
	return snapshot
}

// wantRefused checks that a name grants nothing, and that the error has the words.
func (f fixture) wantRefused(name string, words ...string) {
	f.t.Helper()
	answer, err := f.Join(f.t.Context(), request(name))
	if !driver.IsPermanent(err) {
		f.t.Fatalf("Join(%q) = %v, %v; want a refusal", name, answer.Standing, err)
	}
	wantWords(f.t, err, words...)
}

func wantWords(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Fatalf("the error %q lacks %q", err, word)
		}
	}
}

// age makes everything in a directory old enough to sweep.
func age(t *testing.T, dir string) {
	t.Helper()
	then := time.Now().Add(-2 * long)
	for _, path := range contents(dir) {
		check(t, os.Chtimes(path, then, then))
	}
}

func (f fixture) sweep() {
	f.t.Helper()
	check(f.t, f.dir.makeFile(f.dir.join(sweepFile), []byte(firstShard)))
	age(f.t, f.dir.path)
	f.sweepIfDue(func() bool { return false })
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", patience, what)
		}
	}
}
