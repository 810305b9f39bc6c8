package sqltable

import (
	"sync"
	"time"

	"github.com/holdfast-lock/holdfast/internal/queue"
)

const (
	// guessWindow is how far the server's clock may be past a guess of it when
	// the write arrives. Entries written on a guess last that much longer.
	guessWindow = 100 * time.Millisecond
	// readWindow is how long after a read a write may build on it. It is less
	// than retention, so a row that was read as absent cannot have come, given
	// out a token and been swept before the write arrives.
	readWindow = 3 * time.Second
	// maxSampleAge is when a sample of the server's clock is too old to guess from.
	maxSampleAge = 30 * time.Second
)

// A moment is the server's time as a change to a queue sees it.
//
// What has expired by now must have expired on the server, so now may not be
// ahead of its clock at the write. An entry must last its TTL from when its call
// began, so now may not be behind that either. A time that was read after the
// call began is both. A guess can be behind, by at most guessWindow.
type moment struct {
	now     queue.Time
	guessed bool
	// floor is at least every token of a row that was swept.
	floor int64
}

// pad lengthens a duration, if there is one, by as much as now may be behind.
func (m moment) pad(d time.Duration) time.Duration {
	if m.guessed && d > 0 {
		return d + guessWindow
	}
	return d
}

// until is the latest that a write computed at this moment may take effect.
func (m moment) until() queue.Time {
	if m.guessed {
		return m.now.Add(guessWindow)
	}
	return m.now.Add(readWindow)
}

// A clock guesses the server's time from the last reading of it. The server
// checks each guess, so a bad one costs only speed.
type clock struct {
	mu       sync.Mutex
	sample   moment
	received time.Time
}

func (c *clock) observe(sample moment) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sample, c.received = sample, time.Now()
}

func (c *clock) guess() (at moment, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	age := time.Since(c.received)
	// A guess has an old floor, so it relies on the clock to be above swept tokens.
	if age > maxSampleAge || c.sample.floor+floorStep >= int64(c.sample.now) {
		return moment{}, false
	}
	// The discount keeps the guess behind if this machine's clock runs fast.
	return moment{now: c.sample.now.Add(age - age/2000), guessed: true, floor: c.sample.floor}, true
}
