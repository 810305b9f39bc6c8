//go:build unix

package filestore

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
)

func awaitRing(t *testing.T, notified <-chan struct{}) {
	t.Helper()
	select {
	case <-notified:
	case <-time.After(patience):
		t.Fatal("the pipe had no notice")
	}
}

func TestReleaseRingsTheNextWaiterAlone(t *testing.T) {
	dir := t.TempDir()
	holder, waiters := open(t, dir), open(t, dir)
	ref, _ := holder.take("a")
	first, _ := waiters.notifier.listen(waiters.queue("a").ID)
	second, _ := waiters.notifier.listen(waiters.queue("a").ID)
	holder.leave(driver.LeaveRequest{Ref: ref})
	awaitRing(t, first)

	// The pipe keeps its order, so every earlier notice has arrived once this one has.
	last, _ := waiters.notifier.listen("last")
	holder.notifier.notify(map[string]string{"last": waiters.notifier.name})
	awaitRing(t, last)
	if len(second) > 0 {
		t.Fatal("the second waiter was woken too")
	}
}

func TestWaiterIsRungWhenAnExpiryComesForward(t *testing.T) {
	dir := t.TempDir()
	holder, waiter := open(t, dir), open(t, dir)
	ref, _ := holder.take("a")
	_, err := holder.Renew(t.Context(), driver.RenewRequest{Ref: ref, TTL: long, Keep: long / 2})
	check(t, err)
	notified, _ := waiter.notifier.listen(waiter.queue("a").ID)
	holder.leave(driver.LeaveRequest{Ref: ref})
	awaitRing(t, notified)
}

// watch returns once a Watch has begun.
func (f fixture) watch(ref driver.Ref) <-chan error {
	result := make(chan error, 1)
	go func() {
		answer, err := f.Watch(f.t.Context(), ref)
		if err == nil && answer.Standing != driver.Holding {
			err = errors.New("the waiter is " + answer.Standing.String())
		}
		result <- err
	}()
	eventually(f.t, "the pipe", func() bool {
		f.notifier.mu.Lock()
		defer f.notifier.mu.Unlock()
		return f.notifier.listeners[ref.ID] != nil
	})
	return result
}

func TestWaiterWhosePipeIsLostStillGetsItsTurn(t *testing.T) {
	dir := t.TempDir()
	holder, waiter := open(t, dir), open(t, dir)
	ref, _ := holder.take("a")
	result := waiter.watch(waiter.queue("a"))
	check(t, os.Remove(waiter.notifier.path(waiter.notifier.name)))
	holder.leave(driver.LeaveRequest{Ref: ref})
	eventually(t, "the grant", func() bool { return len(result) > 0 })
	check(t, <-result)
}

func TestCloseEndsAWatchAndRemovesThePipe(t *testing.T) {
	s := open(t, t.TempDir())
	s.take("a")
	result := s.watch(s.queue("a"))
	check(t, s.Close())
	if err := <-result; !errors.Is(err, errClosed) || exists(s.notifier.path(s.notifier.name)) {
		t.Fatalf("got %v, and the pipes are %q", err, contents(s.dir.join(waitersDir)))
	}
	if _, err := s.Join(t.Context(), request("b")); !errors.Is(err, errClosed) {
		t.Fatalf("Join after Close: %v", err)
	}
}
