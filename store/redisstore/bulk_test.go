//go:build unix

package redisstore

import (
	"testing"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
)

func TestLargeBatchAnswersAsSingleRequestsWould(t *testing.T) {
	server := testserver.StartRedis(t)
	s, raw := openStore(t, server.URL()), rawClient(t, server.Addr)
	type step struct {
		request *request
		want    driver.Standing
	}
	release := func(ref driver.Ref, want driver.Standing) step {
		return step{s.short(leaving, ref.Name, "release", ref.ID), want}
	}
	take := func(name string, want driver.Standing) step { return step{s.takeRequest(try(name)), want} }
	check := func(steps ...step) {
		t.Helper()
		var batch []*request
		for _, st := range steps {
			batch = append(batch, st.request)
		}
		var last int64
		for i, r := range together(t, s, batch...) {
			answer, _, err := parseAnswer(r.reply)
			wantStanding(t, r.args[0]+" "+r.keys[lockKey], answer.Standing, err, steps[i].want)
			if r.kind == joining && answer.Standing == driver.Holding {
				if answer.Token <= last {
					t.Errorf("the token %d follows %d", answer.Token, last)
				}
				last = answer.Token
			}
		}
	}

	twice, stays := join(t, s, try("twice"), driver.Holding), join(t, s, try("stays"), driver.Holding)
	wanted, next := join(t, s, try("wanted"), driver.Holding), join(t, s, waitFor("wanted"), driver.Waiting)
	// The owner text of a holder has a stranger's id in it.
	stranger, teller := try("told"), try("told")
	teller.Owner.Text = stranger.ID
	told := join(t, s, teller, driver.Holding)
	run(t, raw, "rpush", "holdfast:list", "data")
	check(
		release(twice.Ref, driver.Holding), release(twice.Ref, driver.Gone), release(try("stays").Ref, driver.Gone),
		release(stranger.Ref, driver.Gone), release(wanted.Ref, driver.Holding), release(try("list").Ref, driver.Gone),
		take("stays", driver.Busy), take("new", driver.Holding), take("new", driver.Busy), take("list", driver.Busy),
		take("twice", driver.Holding),
	)
	for _, holder := range []entry{stays, next, told} {
		renew(t, s, holder, driver.Holding)
	}

	// A waiter behind another program's lock keeps its turn when that lock goes.
	run(t, raw, "set", "holdfast:foreign", "1")
	first := join(t, s, waitFor("foreign"), driver.Waiting)
	run(t, raw, "del", "holdfast:foreign")
	check(take("a", driver.Holding), take("foreign", driver.Busy), take("b", driver.Holding), take("c", driver.Holding))
	renew(t, s, first, driver.Holding)
}
