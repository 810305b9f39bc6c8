//go:build unix

package quorum

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/queue"
)

// A quorum has the part of the rule that is about exclusive locks and callers who do
// not wait. Nothing expires here; the conformance suite has the passing of time.
func TestAgreesWithTheQueueRule(t *testing.T) {
	store := openTrio(t).Store
	for seed := range uint64(20) {
		var (
			model  queue.State
			random = rand.New(rand.NewPCG(seed, 0))
			name   = fmt.Sprint("seed", seed)
			refs   = []driver.Ref{try(name).Ref}
			now    = queue.Time(1_800_000_000e6)
			log    string
		)
		for range 60 {
			ctx, ref := patient(t), refs[max(len(refs)-1-random.IntN(3), 0)]
			if len(model.Entries) > 0 && random.IntN(3) > 0 {
				ref.ID = model.Entries[0].ID
			}
			var got, want string
			switch n := random.IntN(10); {
			case n < 4:
				req := lasting(time.Hour, try(name))
				refs, log = append(refs, req.Ref), log+fmt.Sprintf("%T%+v\n", req, req)
				got, want = must(store.Join(ctx, req))(t).Standing.String(), model.Join(req, now).Standing.String()
			case n < 6:
				req := driver.RenewRequest{Ref: ref, TTL: time.Hour, Keep: time.Duration(random.IntN(2)) * time.Hour}
				log += fmt.Sprintf("%T%+v\n", req, req)
				got, want = must(store.Renew(ctx, req))(t).Standing.String(), model.Renew(req, now).Standing.String()
			case n < 8:
				req := driver.LeaveRequest{Ref: ref, DropKeep: random.IntN(2) == 0}
				log += fmt.Sprintf("%T%+v\n", req, req)
				got, want = must(store.Leave(ctx, req))(t).String(), model.Leave(req, now).String()
			default:
				req := driver.BreakRequest{Name: name, Now: random.IntN(2) == 0}
				log += fmt.Sprintf("%T%+v\n", req, req)
				got, want = flags(must(store.Break(ctx, req))(t).Holders), flags(model.Break(req, now).Holders)
			}
			got += ", then " + flags(must(store.Inspect(ctx, name))(t).Holders)
			if want += ", then " + flags(model.Snapshot(name, now).Holders); got != want {
				t.Fatalf("after\n%s got %s\nwant %s", log, got, want)
			}
		}
	}
}

// flags leaves out tokens and times, which come from the members' clocks.
func flags(entries []driver.Entry) (text string) {
	for _, e := range entries {
		text += fmt.Sprintf("{revoked:%t released:%t}", e.Revoked, e.Released)
	}
	return text
}
