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
	held := 0
	for held < len(entries) && holdsBehind(entries[:held], kind, kind(&entries[held])) {
		held++
	}
	return held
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

// CanHold reports whether a newcomer would hold behind all of a name's live entries.
func CanHold[E any](entries []E, kind func(*E) Kind, newcomer Kind) bool {
	return holdsBehind(entries, kind, newcomer) && Holders(entries, kind) == len(entries)
}

// holdsBehind takes entries that all hold, and so have the mode of the first.
func holdsBehind[E any](holders []E, kind func(*E) Kind, k Kind) bool {
	if len(holders) == 0 {
		return true
	}
	hasRoom := k.Mode == driver.Shared || (k.Mode == driver.Counted && len(holders) < k.Limit)
	return hasRoom && k.Mode == kind(&holders[0]).Mode
}

// Refuses reports whether a run-once record stands in the way of a request.
func Refuses(record driver.RecordState, once driver.Once) bool {
	return (record == driver.RecordDone && once != driver.NotOnce) || (record == driver.RecordUnknown && once == driver.RefuseUnknown)
}
