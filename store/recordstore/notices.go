package recordstore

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
	notListening
	listening
)

// A notice names the waiters that a write has granted, so that only their clients
// read the record. It is their digests in a row, or everyone.
const (
	digestLength = 16
	maxDigests   = 64
	everyone     = "all"
)

// digestOf hides the id, because every user can listen and the id releases the lock.
func digestOf(id string) string {
	sum := sha256.Sum256([]byte(id))
	return hex.EncodeToString(sum[:digestLength/2])
}

// noticeFor names the other clients' waiters that were granted after lastToken.
func (s *Store) noticeFor(n *slot, calls []*call, state *queue.State, lastToken int64) (notice string) {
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
		if len(notice) == maxDigests*digestLength {
			return everyone
		}
		notice += digestOf(e.ID)
	}
	return notice
}

func (s *Store) notify(notice string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if notice == everyone {
		s.pollAll()
	}
	for ; len(notice) >= digestLength; notice = notice[digestLength:] {
		if n := s.byDigest[notice[:digestLength]]; n != nil {
			s.pollNow(n)
		}
	}
}

// pollAll needs s.mu.
func (s *Store) pollAll() {
	for _, n := range s.byDigest {
		s.pollNow(n)
	}
}

// startListener needs s.mu.
func (s *Store) startListener() {
	notifier, canListen := s.backend.(Notifier)
	if !canListen || s.listener != notStarted || s.closed {
		return
	}
	s.listener = notListening
	s.life.Go(func() {
		for {
			err := notifier.Listen(s.life, func() { s.setListener(listening) }, s.notify)
			s.setListener(notListening)
			if errors.Is(err, errors.ErrUnsupported) || s.life.Sleep(s.life, time.Second, nil) != nil {
				return
			}
		}
	})
}

// setListener polls at each change, as notices may have been missed around it.
func (s *Store) setListener(state listenerState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listener != state {
		s.listener = state
		s.pollAll()
	}
}
