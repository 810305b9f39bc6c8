package holdfast_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/holdfast-lock/holdfast"
)

func leadUntilTheEnd(ctx context.Context, _ *holdfast.Lease) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestLeaderWhoIsCutOffIsReplacedAndStandsAgain(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		ctx, stop := context.WithTimeout(r.ctx, 3*time.Minute)
		defer stop()
		first := make(chan error, 1)
		time.AfterFunc(time.Second, func() { first <- r.client.Election("e").Campaign(ctx, "first", leadUntilTheEnd) })
		time.AfterFunc(2*time.Second, func() {
			_ = r.rival.Election("e").Campaign(ctx, "second", func(context.Context, *holdfast.Lease) error {
				time.Sleep(time.Minute)
				return nil
			})
		})
		time.AfterFunc(20*time.Second, func() { r.store.set(down) })
		time.AfterFunc(time.Minute, func() { r.store.set(nil) })

		var leaders []string
		var last int64
		for leader, err := range r.rival.Election("e").Follow(ctx) {
			if r.want(err, nil); leader.Token != 0 && leader.Token <= last {
				r.Fatalf("term %d follows %d", leader.Token, last)
			}
			leaders, last = append(leaders, leader.Owner.Text), leader.Token
		}
		if want := []string{"", "first", "second", "first"}; !slices.Equal(leaders, want) {
			r.Fatalf("the leaders were %q, want %q", leaders, want)
		}
		r.want(<-first, context.DeadlineExceeded)
		r.wantState("e", holdfast.StateFree)
	})
}

func TestFollowerHearsOfAnOutageOnceAndGoesOn(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.take(r.rival, "e", holdfast.WithOwner("boss"))
		time.AfterFunc(time.Second, func() { r.store.set(down) })
		time.AfterFunc(time.Minute, func() { r.store.set(nil) })
		ctx, stop := context.WithTimeout(r.ctx, 2*time.Minute)
		defer stop()
		var seen []string
		for leader, err := range r.client.Election("e").Follow(ctx) {
			if err != nil {
				r.want(err, holdfast.ErrUnavailable)
				leader.Owner.Text = "outage"
			}
			seen = append(seen, leader.Owner.Text)
		}
		if want := []string{"boss", "outage", "boss"}; !slices.Equal(seen, want) {
			r.Fatalf("saw %q, want %q", seen, want)
		}
	})
}

func TestCampaignAndFollowEndOnlyAtARefusalThatNeedsAPerson(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.store.set(refusingForNow)
		time.AfterFunc(time.Minute, func() { r.store.set(refusing) })
		ctx, stop := context.WithTimeout(r.ctx, time.Hour)
		defer stop()
		began, election := time.Now(), r.client.Election("e")
		r.want(election.Campaign(ctx, "me", leadUntilTheEnd), errDown)
		for _, err := range election.Follow(ctx) {
			r.want(err, errDown)
		}
		if took := time.Since(began); took < time.Minute || took > 61*time.Second {
			r.Fatalf("they took %v", took)
		}
	})
}

func TestCampaignReturnsItsContextsErrorWhetherItLedOrWaited(t *testing.T) {
	errCause, errOwn := errors.New("deploy"), errors.New("flush failed")
	after := func(result func(context.Context) error) func(context.Context, *holdfast.Lease) error {
		return func(ctx context.Context, _ *holdfast.Lease) error {
			<-ctx.Done()
			return result(ctx)
		}
	}
	for name, c := range map[string]struct {
		setUp func(*rig)
		lead  func(context.Context, *holdfast.Lease) error
		also  error
	}{
		"waited":             {setUp: func(r *rig) { r.take(r.rival, "e") }},
		"waited for a store": {setUp: func(r *rig) { r.store.set(hung) }},
		"led":                {lead: leadUntilTheEnd},
		"led, with no error": {lead: after(func(context.Context) error { return nil })},
		"led, with a cause":  {lead: after(context.Cause)},
		"led, and failed":    {lead: after(func(context.Context) error { return errOwn }), also: errOwn},
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(r *rig) {
				if c.setUp != nil {
					c.setUp(r)
				}
				ctx, stop := context.WithTimeoutCause(r.ctx, time.Minute, errCause)
				defer stop()
				want := errors.Join(context.DeadlineExceeded, c.also)
				if err := r.client.Election("e").Campaign(ctx, "me", c.lead); !errors.Is(err, context.DeadlineExceeded) || err.Error() != want.Error() {
					r.Errorf("got %v, want %v", err, want)
				}
				time.Sleep(time.Minute)
			})
		})
	}
}
