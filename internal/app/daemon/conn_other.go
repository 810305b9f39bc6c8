//go:build !linux

package daemon

import "time"

// limitUnacknowledged leaves the system's own limit in force.
func limitUnacknowledged(uintptr, time.Duration) {}
