package crowd

import (
	"slices"

	"github.com/holdfast-lock/holdfast/internal/queue"
)

// ToCheck returns how many of the first entries ahead of a waiter can keep it from holding.
func ToCheck[E comparable](ahead []E, kind func(*E) queue.Kind, k queue.Kind) int {
	if blockers := queue.Blockers(ahead, kind, k); len(blockers) > 0 {
		return slices.Index(ahead, blockers[len(blockers)-1]) + 1
	}
	return 0
}

// Remaining returns a copy of entries without those of the first checked that were not found.
func Remaining[E any](entries []E, checked int, found func(i int) bool) (remaining []E) {
	for i, e := range entries[:checked] {
		if found(i) {
			remaining = append(remaining, e)
		}
	}
	return append(remaining, entries[checked:]...)
}
