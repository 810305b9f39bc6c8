//go:build unix

package interop

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
	"github.com/holdfast-lock/holdfast/store/kubestore"
)

func TestExcludesWithClientGoLeaderElection(t *testing.T) {
	t.Parallel()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	k := testserver.StartKubernetes(t)
	config := &rest.Config{Host: "https://" + k.Addr, BearerTokenFile: k.TokenFile, TLSClientConfig: rest.TLSClientConfig{CAFile: k.Certs.CA}, QPS: 100}
	web, err := rest.HTTPClientFor(config)
	must(err)
	store, err := kubestore.New(web, config.Host, kubestore.Options{Namespace: "locks", LeaderElection: true})
	must(err)
	locks := holdfast.New(store)
	defer locks.Close()

	const duration = 8 * time.Second
	var leads atomic.Bool
	// campaign returns what stops the candidate, which resigns or else seems to have died.
	campaign := func(resigns bool) (stop func()) {
		ctx, cancel := context.WithCancel(t.Context())
		stopped := make(chan struct{})
		go func() {
			defer close(stopped)
			leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
				Lock: &resourcelock.LeaseLock{
					LeaseMeta: metav1.ObjectMeta{Namespace: "locks", Name: "controller"}, Client: coordination.NewForConfigOrDie(config),
					LockConfig: resourcelock.ResourceLockConfig{Identity: "old-pod"},
				},
				LeaseDuration: duration, RenewDeadline: duration - time.Second, RetryPeriod: 250 * time.Millisecond, ReleaseOnCancel: resigns,
				Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) { leads.Store(true) }, OnStoppedLeading: func() {}},
			})
		}()
		return func() {
			leads.Store(false)
			cancel()
			<-stopped
		}
	}
	awaitLeader := func() {
		testserver.Await(t, "client-go to lead", func() error {
			if !leads.Load() {
				return errors.New("it does not")
			}
			return nil
		})
	}

	stop := campaign(true)
	awaitLeader()
	_, err = locks.Acquire(t.Context(), "controller", holdfast.WithMaxWait(duration+2*time.Second))
	if busy, ok := errors.AsType[*holdfast.BusyError](err); !ok || busy.Holder.Owner.Host != "old-pod" {
		t.Fatalf("beside a leader: %v", err)
	}
	stop()
	first, err := locks.Acquire(t.Context(), "controller", holdfast.WithMaxWait(0), holdfast.WithTTL(6*time.Second))
	must(err)

	stop = campaign(false)
	if time.Sleep(duration + 2*time.Second); leads.Load() || first.Err() != nil {
		t.Fatalf("client-go leads beside a holder, whose lease says %v", first.Err())
	}
	first.Detach() // as if it had died
	if awaitLeader(); time.Now().Before(first.Expiry()) {
		t.Error("client-go led before the lease had run out")
	}

	stop()
	died := time.Now()
	second, err := locks.Acquire(t.Context(), "controller", holdfast.WithMaxWait(testserver.Patience))
	if must(err); time.Since(died) < duration-time.Second || second.Token() <= first.Token() {
		t.Errorf("the Lease was taken %v after its leader's end, with token %d after %d", time.Since(died), second.Token(), first.Token())
	}
}
