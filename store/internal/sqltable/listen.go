package sqltable

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"time"

	"github.com/holdfast-lock/holdfast/internal/queue"
)

type listenerState uint8

const (
	notStarted listenerState = iota
	deaf
	listening
)

// A hint names the waiters that a write has granted, so that only their clients
// read the row. It is their digests in a row, or wakeAll.
const (
	digestLength = 16
	maxDigests   = 64
	wakeAll      = "all"
)

// hintOf hides the id, because every role can listen and the id releases the lock.
func hintOf(id string) string {
	sum := sha256.Sum256([]byte(id))
	return hex.EncodeToString(sum[:digestLength/2])
}

// hintFor names the other clients' waiters that were granted after lastToken.
func (s *Store) hintFor(n *slot, calls []*call, state *queue.State, lastToken int64) (hint string) {
	for i := range state.Entries {
		e := &state.Entries[i]
		if e.Token <= lastToken || concerns(calls, e.ID) {
			continue
		}
		s.mu.Lock()
		local := n.waiters[e.ID] != nil
		s.mu.Unlock()
		if local {
			continue
		}
		if len(hint) == maxDigests*digestLength {
			return wakeAll
		}
		hint += hintOf(e.ID)
	}
	return hint
}

func (s *Store) wake(hint string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if hint == wakeAll {
		s.pollAll()
	}
	for ; len(hint) >= digestLength; hint = hint[digestLength:] {
		if n := s.byHint[hint[:digestLength]]; n != nil {
			s.pollNow(n)
		}
	}
}

// pollAll needs s.mu.
func (s *Store) pollAll() {
	for _, n := range s.byHint {
		s.pollNow(n)
	}
}

// startListener needs s.mu.
func (s *Store) startListener() {
	if s.listener != notStarted || s.closed {
		return
	}
	s.listener = deaf
	s.workers.Go(func() {
		for {
			err := s.db.Listen(s.ctx, func() { s.setListener(listening) }, s.wake)
			s.setListener(deaf)
			if errors.Is(err, ErrNoPush) || !sleep(s.ctx, time.Second) {
				return
			}
		}
	})
}

// setListener polls at each change, as hints may have been missed around it.
func (s *Store) setListener(state listenerState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listener != state {
		s.listener = state
		s.pollAll()
	}
}
