package queue

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/holdfast-lock/holdfast/driver"
)

func TestBlockersFollowTheRule(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	kinds := []Kind{{driver.Exclusive, 0}, {driver.Shared, 0}, {driver.Counted, 3}, {"future", 0}}
	itself := func(k *Kind) Kind { return *k }
	for range 5000 {
		k := kinds[random.IntN(len(kinds))]
		ahead := make([]Kind, random.IntN(7))
		for i := range ahead {
			if ahead[i] = k; random.IntN(5) == 0 {
				ahead[i] = kinds[random.IntN(len(kinds))]
			}
		}
		// A waiter sleeps until a blocker goes, so the others' going must not be enough.
		holds := func(behind []Kind) bool { return Holders(append(slices.Clone(behind), k), itself) > len(behind) }
		if blockers := Blockers(ahead, itself, k); (len(blockers) == 0) != holds(ahead) || holds(blockers) != holds(ahead) {
			t.Fatalf("%v behind %v has the blockers %v", k, ahead, blockers)
		}
	}
}
