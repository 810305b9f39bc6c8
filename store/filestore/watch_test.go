//go:build unix

package filestore

import (
	"bufio"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/store/internal/engine"
)

// overhear queues a waiter whose pipe the test reads, as any release of Holdfast would.
func (f fixture) overhear(name string) (id string, notices func() string) {
	f.t.Helper()
	req, path := request(name), f.pipePath(rand.Text())
	req.Wait = true
	pipe, err := f.dir.makePipe(path)
	check(f.t, err)
	f.t.Cleanup(func() { _ = pipe.Close() })
	check(f.t, f.update(f.t.Context(), name, true, func(st *state) {
		st.queue.Join(req, st.now())
		st.pipes[req.ID] = filepath.Base(path)
	}))
	return req.ID, func() string {
		writeToPipe(path, "!")
		text, err := bufio.NewReader(pipe).ReadString('!')
		check(f.t, err)
		return strings.TrimSuffix(text, "!")
	}
}

func TestReleaseNotifiesTheNextWaiterAlone(t *testing.T) {
	s := open(t, t.TempDir())
	ref, _ := s.take("a")
	id, first := s.overhear("a")
	_, second := s.overhear("a")
	s.leave(driver.LeaveRequest{Ref: ref})
	if first, second := first(), second(); first != id+"\n" || second != "" {
		t.Fatalf("the waiters were sent %q and %q", first, second)
	}
}

func TestWaiterIsNotifiedWhenAnExpiryComesForward(t *testing.T) {
	s := open(t, t.TempDir())
	ref, _ := s.take("a")
	_, err := s.Renew(t.Context(), driver.RenewRequest{Ref: ref, TTL: long, Keep: long / 2})
	check(t, err)
	id, notices := s.overhear("a")
	s.leave(driver.LeaveRequest{Ref: ref})
	if got := notices(); got != id+"\n" {
		t.Fatalf("the waiter was sent %q", got)
	}
}

func TestPipeIsMadeAgainWithTheDirectory(t *testing.T) {
	s := open(t, t.TempDir())
	s.take("a")
	s.watch(s.queue("a"))
	check(t, os.Rename(s.dir.path, filepath.Join(t.TempDir(), "gone")))
	check(t, os.MkdirAll(s.dir.path, 0o700))
	s.awaitPipe()
}

func TestLinesOfThePipeAreNotices(t *testing.T) {
	s, notices := open(t, t.TempDir()), make(chan string, 1)
	s.life.Go(func() {
		_ = s.listen(s.life, func() { writeToPipe(s.pipePath(s.pipe), "ID\n") }, func(notice string) { notices <- notice })
	})
	if got := <-notices; got != engine.Digest("ID") {
		t.Fatalf("the notice is %q", got)
	}
}

func (f fixture) awaitPipe() {
	eventually(f.t, "the pipe", func() bool {
		info, err := os.Stat(f.pipePath(f.pipe))
		return err == nil && info.Mode().Perm() == f.dir.fileMode() && !writeToPipe(f.pipePath(f.pipe), "")
	})
}

// watch returns once the store listens.
func (f fixture) watch(ref driver.Ref) <-chan error {
	result := make(chan error, 1)
	go func() {
		answer, err := f.Watch(f.t.Context(), ref)
		if err == nil && answer.Standing != driver.Holding {
			err = errors.New("the waiter is " + answer.Standing.String())
		}
		result <- err
	}()
	f.awaitPipe()
	return result
}

func TestWaiterWhosePipeIsLostStillGetsItsTurn(t *testing.T) {
	dir := t.TempDir()
	holder, waiter := open(t, dir), open(t, dir)
	ref, _ := holder.take("a")
	result := waiter.watch(waiter.queue("a"))
	check(t, os.Remove(waiter.pipePath(waiter.pipe)))
	holder.leave(driver.LeaveRequest{Ref: ref})
	eventually(t, "the grant", func() bool { return len(result) > 0 })
	check(t, <-result)
}

func TestCloseEndsAWatchAndRemovesThePipe(t *testing.T) {
	s := open(t, t.TempDir())
	s.take("a")
	result := s.watch(s.queue("a"))
	check(t, s.Close())
	if err := <-result; !errors.Is(err, errClosed) || exists(s.pipePath(s.pipe)) {
		t.Fatalf("got %v, and the pipes are %q", err, contents(s.dir.join(waitersDir)))
	}
	if _, err := s.Join(t.Context(), request("b")); !errors.Is(err, errClosed) {
		t.Fatalf("Join after Close: %v", err)
	}
}
