package queue

import (
	"slices"

	"github.com/holdfast-lock/holdfast/driver"
)

// A Kind is the part of an entry that the rule looks at.
type Kind struct {
	Mode  driver.Mode
	Limit int
}

// Holders is the rule. It returns how many of a name's live entries hold, which are
// always the first ones. Stores that keep their entries apart from a [State] use it too.
func Holders[E any](entries []E, kind func(*E) Kind) int {
	for held := 1; held < len(entries); held++ {
		k := kind(&entries[held])
		hasRoom := k.Mode == driver.Shared || (k.Mode == driver.Counted && held < k.Limit)
		if !hasRoom || k.Mode != kind(&entries[0]).Mode {
			return held
		}
	}
	return len(entries)
}

// Blockers is the rule seen from a waiter or a newcomer. It returns nothing if an entry
// of kind k holds behind those ahead, and otherwise the nearest few, of which one must go
// before it can. A waiter that watches only these is not woken by every release.
func Blockers[E any](ahead []E, kind func(*E) Kind, k Kind) []E {
	for i := range slices.Backward(ahead) {
		if kind(&ahead[i]) != k || (k.Mode != driver.Shared && k.Mode != driver.Counted) {
			return ahead[i : i+1]
		}
	}
	if limit := max(k.Limit, 1); k.Mode == driver.Counted && len(ahead) >= limit {
		return ahead[len(ahead)-limit:]
	}
	return nil
}

// Refuses reports whether a run-once record stands in the way of a request.
func Refuses(record driver.RecordState, once driver.Once) bool {
	return (record == driver.RecordDone && once != driver.NotOnce) || (record == driver.RecordUnknown && once == driver.RefuseUnknown)
}

// Turns estimates how many times a name must change hands before the last of its entries holds.
func Turns[E any](entries []E, kind func(*E) Kind) (turns int) {
	for ; len(entries) > 0; turns++ {
		entries = entries[Holders(entries, kind):]
	}
	return turns - 1
}
