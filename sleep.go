package holdfast

import "time"

// Go's monotonic clock, and so every timer, stands still while the machine
// sleeps, but the store's clock runs on. So a deadline counts as passed when
// either the monotonic or the wall clock says so.

// until is the time left before t, by whichever clock has run faster.
func until(t time.Time) time.Duration {
	return between(time.Now(), t)
}

func between(now, t time.Time) time.Duration {
	return min(t.Sub(now), t.Round(0).Sub(now.Round(0)))
}

// sleptSince reports whether the wall clock has run ahead of the monotonic one.
func sleptSince(t time.Time) bool {
	now := time.Now()
	return now.Round(0).Sub(t.Round(0))-now.Sub(t) > 10*time.Millisecond
}
