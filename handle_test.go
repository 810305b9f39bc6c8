package holdfast_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/store/memstore"
)

// Every later release must read this. It is for the name "deploy", with a TTL of
// one minute, the id below and the first token of a store in fake time.
const (
	formatOneHandle = "hf1pmrhi5dmei5dmmbqgaydambqgaydalbcnzqw2zltei5fw6zcnyrduitemvygy33zeiwce2leei5ceqkcincekrshjbeuus2mjvhe6ucrkjjvivkwk5mfswrcfqrhiir2he2dmnrygq4dambqgaydambqpvox3xxsbdlq"
	formatOneID     = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

func TestFormatOneHandleResumes(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		_, err := r.store.Join(r.ctx, driver.JoinRequest{Ref: driver.Ref{Name: "deploy", ID: formatOneID}, Mode: driver.Exclusive, TTL: time.Second})
		r.want(err, nil)
		lease, err := r.client.Resume(r.ctx, formatOneHandle)
		r.want(err, nil)
		if lease.Name() != "deploy" || time.Until(lease.Expiry()) != time.Minute {
			r.Fatalf("resumed %q until %v", lease.Name(), lease.Expiry())
		}
	})
}

func TestHandleSurvivesBeingRetypedButNotBeingDamaged(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		handle := r.take(r.rival, "a").Detach()
		for i := range handle {
			changed := handle[:i] + string(handle[i]^1) + handle[i+1:]
			r.want(r.client.ReleaseHandle(r.ctx, changed), holdfast.ErrInvalid)
			r.want(r.client.ReleaseHandle(r.ctx, handle[:i]), holdfast.ErrInvalid)
		}
		_, err := r.client.Resume(r.ctx, handle, holdfast.WithShared())
		if r.want(err, holdfast.ErrInvalid); r.store.count() != 0 {
			r.Fatal("the store was touched")
		}
		r.want(r.client.ReleaseHandle(r.ctx, " "+strings.ToUpper(handle[:40])+"\r\n"+handle[40:]+"\r\n"), nil)
		r.wantState("a", holdfast.StateFree)
	})
}

func TestStatusDoesNotShowWhatAHandleNeeds(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		_, err := r.store.Join(r.ctx, driver.JoinRequest{Ref: driver.Ref{Name: "a", ID: formatOneID}, TTL: time.Second})
		r.want(err, nil)
		if status, _ := r.client.Status(r.ctx, "a"); len(status.Holders) != 1 || strings.Contains(fmt.Sprintf("%#v", status), formatOneID) {
			r.Fatalf("the status is %#v", status)
		}
	})
}

func TestFailedResumeLeavesTheLeaseAlone(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		handle := r.take(r.rival, "a").Detach()
		r.store.set(down)
		_, err := r.client.Resume(r.ctx, handle)
		r.want(err, holdfast.ErrUnavailable)
		r.store.set(nil)
		r.want(r.client.Close(), nil)
		r.want(r.rival.ReleaseHandle(r.ctx, handle), nil)
	})
}

func TestCompleteHandleOutlastsAnOutageAndCanBeRepeated(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		handle := r.take(r.rival, "a", holdfast.WithOnce(time.Hour), holdfast.WithTTL(time.Minute)).Detach()
		r.store.set(down)
		time.AfterFunc(20*time.Second, func() { r.store.set(nil) })
		r.want(r.client.CompleteHandle(r.ctx, handle, nil), nil)
		r.want(r.client.CompleteHandle(r.ctx, handle, nil), nil)
		r.want(r.client.FailHandle(r.ctx, handle), holdfast.ErrLost)
		r.wantState("a", holdfast.StateDone)
	})
}

func FuzzHandle(f *testing.F) {
	for _, text := range []string{formatOneHandle, formatOneHandle[:50], "hf1", "hf1aaaaaaa", ""} {
		f.Add(text)
	}
	client := holdfast.New(memstore.New())
	defer client.Close()
	f.Fuzz(func(t *testing.T, text string) {
		want := holdfast.ErrLost
		if holdfast.CheckHandle(text) != nil {
			want = holdfast.ErrInvalid
		}
		if _, err := client.Resume(t.Context(), text); !errors.Is(err, want) {
			t.Fatalf("Resume(%q) on an empty store = %v, want %v", text, err, want)
		}
	})
}

func TestResumingWithAShorterTTLKeepsTheTimeLeft(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		began := time.Now()
		handle := r.take(r.rival, "a", holdfast.WithTTL(100*time.Minute), holdfast.WithAlso("b")).Detach()
		lease, err := r.client.Resume(r.ctx, handle, holdfast.WithoutRenewal(), holdfast.WithTTL(time.Second))
		if r.want(err, nil); lease.Expiry().Sub(began) != 100*time.Minute {
			r.Fatalf("it expires after %v", lease.Expiry().Sub(began))
		}
		time.Sleep(20 * time.Minute)
		r.want(lease.Renew(r.ctx), nil)
		r.wantLostAfter(lease, began, 96*time.Minute, "fixed expiry")
		r.wantState("a", holdfast.StateHeld)
		time.Sleep(4 * time.Minute)
		r.wantState("a", holdfast.StateFree)
	})
}

func TestResumingDoesNotTurnAKeepTimeIntoALease(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		handle := r.take(r.rival, "a", holdfast.WithKeep(time.Hour)).Detach()
		lease, err := r.client.Resume(r.ctx, handle, holdfast.WithoutRenewal())
		r.want(err, nil)
		_, err = r.rival.Break(r.ctx, "a", holdfast.BreakOptions{})
		r.want(err, nil)
		time.Sleep(holdfast.DefaultTTL)
		r.wantState("a", holdfast.StateFree)
		r.want(lease.Err(), holdfast.ErrLost)
	})
}
