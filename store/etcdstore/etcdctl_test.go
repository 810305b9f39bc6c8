//go:build unix

package etcdstore

import (
	"bufio"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
)

// etcdctlLock starts "etcdctl lock", which prints its key once it holds.
func etcdctlLock(t *testing.T, name string) (holds <-chan struct{}, release func()) {
	cmd := exec.Command(testserver.Program(t, "etcdctl"), "--endpoints", shared(t).Addrs()[0], "lock", name)
	cmd.Env = []string{"ETCDCTL_API=3"}
	out := must(cmd.StdoutPipe())(t)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	printed := make(chan struct{})
	go func() {
		if bufio.NewScanner(out).Scan() {
			close(printed)
		}
	}()
	return printed, func() { _ = cmd.Process.Signal(os.Interrupt) }
}

func wantHolds(t *testing.T, holds <-chan struct{}) {
	t.Helper()
	select {
	case <-holds:
	case <-time.After(patience):
		t.Fatal("etcdctl did not get the lock")
	}
}

func TestEtcdctlLockAndHoldfastExcludeEachOther(t *testing.T) {
	s, name := openStore(t, urlOf("", shared(t).Addrs()...)), newPrefix()
	first, second := newJoin(name), newJoin(name)
	join(t, s, first, driver.Holding)
	holds, release := etcdctlLock(t, name)
	eventually(t, "etcdctl to queue", func() bool {
		return must(s.client.Get(within(t, patience), name+"/", clientv3.WithPrefix()))(t).Count == 2
	})
	wantStanding(t, driver.Holding)(s.Renew(within(t, patience), driver.RenewRequest{Ref: first.Ref, TTL: 2 * long}))
	select {
	case <-holds:
		t.Fatal("etcdctl holds beside Holdfast")
	case <-time.After(brief):
	}
	// The record that this leaves must not hold etcdctl up.
	must(s.Leave(within(t, patience), driver.LeaveRequest{Ref: first.Ref, Outcome: driver.Done, Remember: long}))(t)
	wantHolds(t, holds)

	try := newJoin(name)
	try.Mode, try.Wait = driver.Shared, false
	if !join(t, s, try, driver.Busy).Foreign || !join(t, s, second, driver.Waiting).Foreign || inspect(t, s, name).Foreign == nil {
		t.Fatal("the lock of etcdctl is not shown as foreign")
	}
	release()
	wantStanding(t, driver.Holding)(s.Watch(within(t, patience), second.Ref))
}

func TestLongerNamesDoNotInterfere(t *testing.T) {
	s, name := openStore(t, urlOf("", shared(t).Addrs()...)), newPrefix()
	join(t, s, newJoin(name+"/ours"), driver.Holding)
	holds, release := etcdctlLock(t, name)
	wantHolds(t, holds)
	release()
	eventually(t, "etcdctl to let go", func() bool { return inspect(t, s, name).Idle() })

	holds, _ = etcdctlLock(t, name+"/theirs")
	wantHolds(t, holds)
	join(t, s, newJoin(name), driver.Holding)

	var names []string
	err := s.List(within(t, patience), "", func(snapshot driver.Snapshot) bool {
		names = append(names, snapshot.Name)
		return true
	})
	if err != nil || !slices.Contains(names, name) || !slices.Contains(names, name+"/ours") || slices.Contains(names, name+"/theirs") {
		t.Fatalf("List = %q, %v", names, err)
	}
}

func TestForeignKeyIsDeletedOnlyByForce(t *testing.T) {
	s := openStore(t, sharedURL(t))
	must(s.client.Put(within(t, patience), s.prefix+"a/setting", "precious"))(t)
	for _, req := range []driver.BreakRequest{{Name: "a", Now: true}, {Name: "a", Force: true, Token: 1}, {Name: "a", Force: true}} {
		if broken := must(s.Break(within(t, patience), req))(t); broken.Foreign == nil {
			t.Fatalf("%+v found no foreign key", req)
		}
	}
	join(t, s, newJoin("a"), driver.Holding)
}
