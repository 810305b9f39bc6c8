package filestore

import (
	"crypto/rand"
	"crypto/sha256"
	"sync"
	"time"

	"github.com/holdfast-lock/holdfast/internal/queue"
)

// A bootID is shared by the processes whose uptimes can be compared.
type bootID [16]byte

// A clock measures the time since a state file was written. Within one boot it
// uses the uptime, so that setting the wall clock neither ends a lease nor
// prolongs it. Only across a reboot does it trust the wall clock.
type clock struct {
	boot   bootID
	uptime func() time.Duration
	wall   func() time.Time
	// private says that the system names no boot, so that boot and uptime are
	// those of this process.
	private bool
}

var systemClock = sync.OnceValue(func() clock {
	identity, uptime := systemBoot()
	private := identity == ""
	if private {
		began := time.Now()
		identity, uptime = rand.Text(), func() time.Duration { return time.Since(began) }
	}
	sum := sha256.Sum256([]byte(identity))
	return clock{boot: bootID(sum[:]), uptime: uptime, wall: time.Now, private: private}
})

// A stamp is one moment on each of the clocks, in microseconds.
type stamp struct {
	Boot   bootID
	Uptime int64
	Wall   int64
	// Now is the name's own time, in which its expiries are written. It starts
	// from the wall clock whenever the name is idle, and never goes back otherwise.
	Now queue.Time
}

func (c clock) fresh() stamp {
	wall := c.wall().UnixMicro()
	return stamp{Boot: c.boot, Uptime: c.uptime().Microseconds(), Wall: wall, Now: queue.Time(wall)}
}

// clockStep is the least gain of the wall clock on the uptime that counts as its being set.
const clockStep = 10 * time.Second

// after returns the present for a name that was last written at then. It also says
// whether that stamp misleads, and should be replaced even if nothing has changed.
func (c clock) after(then stamp) (now stamp, misleads bool) {
	now = c.fresh()
	passed := now.Wall - then.Wall
	switch {
	case now.Boot == then.Boot:
		// After a reboot, a correction of the wall clock would count as time spent down.
		misleads = passed-(now.Uptime-then.Uptime) > clockStep.Microseconds()
		passed = now.Uptime - then.Uptime
	case !c.private:
		// A wall clock that was behind the name's own time may have been wrong.
		passed = min(passed, now.Wall-int64(then.Now))
	}
	now.Now = then.Now + queue.Time(max(passed, 0))
	// With the clock set back across a reboot, the name's time stands still.
	return now, misleads || passed < 0
}

// beforeBoot reports whether t is known to precede the start of the system.
func (c clock) beforeBoot(t time.Time) bool {
	return !c.private && t.Before(c.wall().Add(-c.uptime()))
}
