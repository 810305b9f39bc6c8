//go:build unix

package zkstore

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
)

func TestWaiterWatchesOnlyItsPredecessorAndOnlyOnce(t *testing.T) {
	ctx, url := patient(t), urlOf(newRoot(), shared(t).Addrs()...)
	others, s := openStore(t, url), openStore(t, url)
	var predecessor driver.JoinRequest
	for range 5 {
		predecessor = newJoin("a", long)
		must(others.Join(ctx, predecessor))(t)
	}
	waiter := newJoin("a", long)
	wantAnswer(t, driver.Waiting)(s.Join(ctx, waiter))
	awaitWatch(t, s, waiter.Ref)

	const calls = 40
	before := runtime.NumGoroutine()
	for range calls {
		brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
		_, _ = s.Watch(brief, waiter.Ref)
		cancel()
	}
	if got, want := watched(s), readLine(t, s, "a").entries[4].path; !slices.Equal(got, []string{want}) {
		t.Fatalf("it watches %q, want %q", got, want)
	}
	if grown := runtime.NumGoroutine() - before; grown > calls/4 {
		t.Fatalf("%d calls left %d goroutines", calls, grown)
	}

	must(others.Leave(ctx, driver.LeaveRequest{Ref: predecessor.Ref}))(t)
	testserver.Await(t, "the watch to end", func() error {
		if paths := watched(s); len(paths) > 0 {
			return fmt.Errorf("it watches %q", paths)
		}
		return nil
	})
}

func TestCloseEndsAWatchAndSparesTheUsersConnection(t *testing.T) {
	ctx, conn := patient(t), connect(t, shared(t).Addrs()...)
	s := must(New(conn, Options{Root: newRoot()}))(t)
	waiter := newJoin("a", long)
	wantAnswer(t, driver.Holding)(s.Join(ctx, newJoin("a", long)))
	wantAnswer(t, driver.Waiting)(s.Join(ctx, waiter))
	time.AfterFunc(50*time.Millisecond, func() { _ = s.Close() })
	_, err := s.Watch(ctx, waiter.Ref)
	wantError(t, err, true, "closed")
	awaitChildren(t, conn, s.namePath("a"), 2)
}
