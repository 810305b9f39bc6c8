//go:build unix

package zkstore

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/driver"
)

// A kazoo is a Python process with one lock.
type kazoo struct {
	t       *testing.T
	stdin   io.Writer
	answers *bufio.Scanner
}

func startKazoo(t *testing.T, path string) *kazoo {
	// Debian's python3-kazoo is for this interpreter, whatever is on the PATH.
	cmd := exec.CommandContext(patient(t), "/usr/bin/python3", "testdata/kazoo_lock.py", shared(t).Addrs()[0], path)
	cmd.Stderr = os.Stderr
	stdin, stdout := must(cmd.StdinPipe())(t), must(cmd.StdoutPipe())(t)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return &kazoo{t, stdin, bufio.NewScanner(stdout)}
}

func (k *kazoo) send(command string) *kazoo {
	fmt.Fprintln(k.stdin, command)
	return k
}

func (k *kazoo) want(answer string) {
	k.t.Helper()
	if k.answers.Scan(); k.answers.Text() != answer {
		k.t.Fatalf("kazoo answered %q, want %q", k.answers.Text(), answer)
	}
}

func TestKazooAndHoldfastExcludeEachOther(t *testing.T) {
	ctx, root, conn := patient(t), newRoot(), connect(t, shared(t).Addrs()...)
	client, k := openClient(t, urlOf(root, shared(t).Addrs()...)+"?flat=true"), startKazoo(t, root+"/coupon:7")

	k.send("try").want("True")
	for _, opts := range [][]holdfast.Option{nil, {holdfast.WithShared()}, {holdfast.WithLimit(5)}} {
		_, err := client.TryAcquire(ctx, "coupon:7", opts...)
		if busy, _ := errors.AsType[*holdfast.BusyError](err); busy == nil || !busy.Foreign {
			t.Fatalf("got %v, want busy with a foreign holder", err)
		}
	}
	if status := must(client.Status(ctx, "coupon:7"))(t); status.State != holdfast.StateForeign {
		t.Fatalf("the status is %+v", status)
	}

	release := holdfast.OnWait(func(*holdfast.BusyError) { k.send("release") })
	lease := must(client.Acquire(ctx, "coupon:7", holdfast.WithTTL(long), release))(t)
	k.want("True")
	k.send("try").want("False")
	k.send("acquire")
	awaitChildren(t, conn, root+"/coupon:7", 2)
	if err := errors.Join(lease.Renew(ctx), lease.Release(ctx)); err != nil {
		t.Fatal(err)
	}
	k.want("True")

	if _, err := client.Break(ctx, "coupon:7", holdfast.BreakOptions{Now: true}); !errors.Is(err, holdfast.ErrForeign) {
		t.Fatalf("Break without force returned %v", err)
	}
	awaitChildren(t, conn, root+"/coupon:7", 1)
	if broken := must(client.Break(ctx, "coupon:7", holdfast.BreakOptions{Force: true}))(t); broken.Foreign == nil {
		t.Fatalf("Break with force did %+v", broken)
	}
	must(client.TryAcquire(ctx, "coupon:7", holdfast.WithShared(), holdfast.WithTTL(long)))(t)
	startKazoo(t, root+"/coupon:7").send("try").want("False")
}

func TestWaiterFollowsAForeignHolderThatItMayNotRead(t *testing.T) {
	ctx, s := patient(t), openStore(t, urlOf(newRoot(), shared(t).Addrs()...)+"?flat=true")
	must(s.conn.Create(s.namePath("a"), nil, 0, s.acl))(t)
	theirs := must(s.conn.Create(s.namePath("a")+"/_c_0a-lock-", nil, zk.FlagSequence, zk.DigestACL(zk.PermAll, "someone", "else")))(t)
	waiter := newJoin("a", long)
	wantAnswer(t, driver.Waiting)(s.Join(ctx, waiter))
	awaitWatch(t, s, waiter.Ref)
	if err := s.conn.Delete(theirs, -1); err != nil {
		t.Fatal(err)
	}
	wantAnswer(t, driver.Holding)(s.Watch(ctx, waiter.Ref))
}
