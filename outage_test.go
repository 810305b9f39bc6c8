package holdfast_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/driver"
)

// only applies a fault to one kind of request.
func only(op string, f fault) fault {
	return func(ctx context.Context, given string, send func()) error {
		if given == op {
			return f(ctx, op, send)
		}
		send()
		return nil
	}
}

func refusingForNow(context.Context, string, func()) error { return driver.RefuseForNow(errDown) }

func losingReplies(_ context.Context, _ string, send func()) error {
	send()
	return errDown
}

// outages begin at each step of a call for "a", and leave the name free if they end.
var outages = map[string]struct {
	begin func(*rig)
	opts  []holdfast.Option
}{
	"down when it asks":    {begin: func(r *rig) { r.store.set(down) }},
	"hung when it asks":    {begin: func(r *rig) { r.store.set(hung) }},
	"refusing for a while": {begin: func(r *rig) { r.store.set(refusingForNow) }},
	"replies lost":         {func(r *rig) { r.store.set(only("join", losingReplies)) }, []holdfast.Option{holdfast.WithTTL(time.Hour)}},
	"as the work starts":   {func(r *rig) { r.store.set(only("renew", down)) }, []holdfast.Option{holdfast.WithOnce(time.Hour)}},
	"while it is queued":   {begin: func(r *rig) { r.queueThenFail("a") }},
	"between two names":    {func(r *rig) { r.queueThenFail("b") }, []holdfast.Option{holdfast.WithAlso("b")}},
}

func (r *rig) queueThenFail(name string) {
	r.take(r.rival, name, holdfast.WithoutRenewal(), holdfast.WithTTL(30*time.Second))
	time.AfterFunc(time.Second, func() { r.store.set(down) })
}

func TestExplicitWaitRidesOutAnOutage(t *testing.T) {
	for name, c := range outages {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(r *rig) {
				c.begin(r)
				time.AfterFunc(50*time.Second, func() { r.store.set(nil) })
				began := time.Now()
				lease, err := r.client.Acquire(r.ctx, "a", append(c.opts, holdfast.WithMaxWait(time.Minute))...)
				if r.want(err, nil); time.Since(began) > 53*time.Second {
					r.Fatalf("granted after %v", time.Since(began))
				}
				r.want(lease.Release(r.ctx), nil)
			})
		})
	}
}

func TestExplicitWaitThatEndsInAnOutageIsUnavailable(t *testing.T) {
	for name, c := range outages {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(r *rig) {
				c.begin(r)
				began := time.Now()
				_, err := r.client.Acquire(r.ctx, "a", append(c.opts, holdfast.WithMaxWait(time.Minute))...)
				took := time.Since(began)
				if r.want(err, holdfast.ErrUnavailable); errors.Is(err, holdfast.ErrBusy) || took < time.Minute || took > 63*time.Second {
					r.Fatalf("got %v after %v", err, took)
				}
				if r.store.count() > 400 {
					r.Fatalf("%d requests", r.store.count())
				}
				r.store.set(nil)
			})
		})
	}
}

func TestWaitThatRunsOutIsBusyOnlyIfTheStoreAnswers(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.take(r.rival, "a")
		opts := []holdfast.Option{holdfast.WithTTL(time.Hour), holdfast.WithMaxWait(time.Minute)}
		_, err := r.client.Acquire(r.ctx, "a", opts...)
		if r.want(err, holdfast.ErrBusy); r.store.count() != 2 {
			r.Fatalf("%d requests, want a join and a leave", r.store.count())
		}

		time.AfterFunc(time.Second, func() { r.store.set(down) }) // no renewal is due before the wait ends
		_, err = r.client.Acquire(r.ctx, "a", opts...)
		if r.want(err, holdfast.ErrUnavailable); errors.Is(err, holdfast.ErrBusy) {
			r.Fatal(err)
		}
		r.store.set(nil)
	})
}

func TestRefusalEndsAnExplicitWaitAtOnce(t *testing.T) {
	for name, queued := range map[string]bool{"when it asks": false, "while it is queued": true} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(r *rig) {
				r.take(r.rival, "a")
				limit := time.Second
				if queued {
					time.AfterFunc(time.Second, func() { r.store.set(refusing) })
					limit = holdfast.DefaultTTL / 2
				} else {
					r.store.set(refusing)
				}
				began := time.Now()
				_, err := r.client.Acquire(r.ctx, "a", holdfast.WithMaxWait(time.Hour))
				if r.want(err, errDown); time.Since(began) > limit {
					r.Fatalf("it took %v", time.Since(began))
				}
			})
		})
	}
}

func TestWaitInAnOutageEndsWithItsContextOrItsClient(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.store.set(down)
		ctx, cancel := context.WithTimeout(r.ctx, 10*time.Second)
		defer cancel()
		began := time.Now()
		_, err := r.client.Acquire(ctx, "a", holdfast.WithMaxWait(time.Hour))
		r.want(err, context.DeadlineExceeded)

		time.AfterFunc(10*time.Second, func() { _ = r.client.Close() })
		_, err = r.client.Acquire(r.ctx, "a", holdfast.WithMaxWait(time.Hour))
		if r.want(err, holdfast.ErrClosed); time.Since(began) > 22*time.Second {
			r.Fatalf("it took %v", time.Since(began))
		}
		time.Sleep(time.Minute)
	})
}

func TestLossNamesTheCauseThatTheStoreGave(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		lease, began := r.take(r.client, "a"), time.Now()
		r.store.set(func(ctx context.Context, _ string, _ func()) error {
			r.store.set(hung) // a later timeout with no cause must not hide this one
			<-ctx.Done()
			return errors.Join(errors.New("the pool has no free connection"), ctx.Err())
		})
		r.wantLostAfter(lease, began, 9500*time.Millisecond, "no free connection")
		time.Sleep(time.Minute)
	})
}

func TestPingNeedsAStoreThatTakesWrites(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.want(r.client.Ping(r.ctx), nil)
		r.store.set(only("join", refusingForNow))
		r.want(r.client.Ping(r.ctx), holdfast.ErrUnavailable)
		r.store.set(only("leave", down))
		r.want(r.client.Ping(r.ctx), holdfast.ErrUnavailable)
		r.store.set(nil)
		r.want(r.client.Ping(r.ctx), nil) // although the failed one still holds its name

		time.Sleep(holdfast.DefaultTTL)
		synctest.Wait()
		for status, err := range r.rival.List(r.ctx, "") {
			r.Fatalf("List gave %q, %v", status.Name, err)
		}
	}, holdfast.WithObserver(holdfast.Observer{
		Acquired: func(context.Context, holdfast.AcquireEvent) { t.Error("a ping counted as a lock") },
	}))
}

func TestUnknownSchemeNamesThePackageToImport(t *testing.T) {
	for url, want := range map[string]string{
		"redis://h": "redisstore", "REDIS+cluster://h": "redisstore", "rediss://h": "redisstore", "unix:///s": "redisstore",
		"mysql://u:SECRET@h/d": "mysqlstore", "postgres://h": "pgstore", "postgresql://h": "pgstore",
		"zk://h": "zkstore", "etcd://h": "etcdstore", "file:/d": "filestore",
	} {
		_, err := holdfast.Open(t.Context(), url)
		if want = `import _ "github.com/holdfast-lock/holdfast/store/` + want + `"`; !errors.Is(err, holdfast.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("Open(%q) = %v, want %s", url, err, want)
		}
	}
}
