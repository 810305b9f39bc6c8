package recordstore

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/holdfast-lock/holdfast/internal/queue"
)

const (
	// defaultTimeout bounds a request that no caller's deadline does.
	defaultTimeout = 5 * time.Second
	// minTimeout spares the connection of a request whose callers are about to give
	// up, since interrupting a request often closes its connection.
	minTimeout = 250 * time.Millisecond
)

// A round is some calls applied to one value of a record.
type round struct {
	state     *queue.State
	at        moment
	forHolder bool
	confirmed bool // the calls' results stand
}

// attempt tries a guess, if one is promising, and then a read.
func (s *Store) attempt(n *slot, calls []*call) (round, error) {
	ctx, cancel := context.WithDeadline(s.life, deadlineOf(calls))
	defer cancel()
	if at, ok := s.clock.guess(); ok && len(calls) > 0 && !n.contested {
		// Only a write can confirm a guess, so one that changes nothing is useless.
		if r, err := s.apply(ctx, n, calls, at); r.confirmed || err != nil {
			return r, err
		}
	}
	latest := &read{name: n.name, needsFloor: len(n.unsure) > 0}
	if err := send(ctx, &s.reads, s.bulk == nil, latest); err != nil {
		return round{}, err
	}
	if latest.err != nil {
		return round{}, latest.err
	}
	if n.contested = latest.record.Version != n.record.Version; n.contested {
		n.written = nil
	}
	n.record = latest.record
	r, err := s.apply(ctx, n, calls, latest.at)
	if r.confirmed {
		maps.DeleteFunc(n.unsure, func(id string, _ time.Time) bool { return concerns(calls, id) })
	}
	return r, err
}

// apply runs the calls on n.record and saves what they changed.
func (s *Store) apply(ctx context.Context, n *slot, calls []*call, at moment) (round, error) {
	state, err := decode(n.record, n.written, at)
	n.written = nil
	if err != nil {
		n.record = Record{Name: n.name}
		return round{}, err
	}
	r := round{state: state, at: at}
	lastToken := state.LastToken
	r.forHolder = slices.ContainsFunc(state.Entries, func(e queue.Entry) bool { return e.Token != 0 && concerns(calls, e.ID) })
	state.Settle(at.now)
	if at.guessed && state.AnyEndsBy(at.until()) {
		return r, nil // it may have ended already, and been seen to
	}
	for id := range n.unsure {
		state.Regrant(id, at.floor, at.now)
	}
	until := lastChance(state, calls, at)
	for _, c := range calls {
		c.apply(state, at)
	}
	if !state.Changed() {
		r.confirmed = !at.guessed
		return r, nil
	}

	w := replacement(n.record, state.LastToken, max(state.End(), at.now), state.Encode(), at)
	w.Until, w.Notice = clockTime(until), s.noticeFor(n, calls, state, lastToken)
	version, err := s.write(ctx, n, w)
	if w.Version == "" && !s.options.ChecksTime && !s.options.Local && (err != nil || (version != "" && at.stale())) {
		n.distrustTokens(state, at)
		return r, err
	}
	if r.confirmed = version != ""; r.confirmed {
		n.record, n.record.Version, n.written = w.Record, version, state.Clone()
	}
	return r, err
}

// distrustTokens is for a write that may have made a record long after it was read as
// absent. The next attempt compares its tokens with the floor.
func (n *slot) distrustTokens(state *queue.State, at moment) {
	if n.unsure == nil {
		n.unsure = map[string]time.Time{}
	}
	for _, e := range state.Entries {
		n.unsure[e.ID] = time.Now().Add(e.End().Sub(at.now) + at.behind)
	}
}

// lastChance is the latest that the calls may take effect. After it one of their
// entries has ended, and the write would bring it back.
func lastChance(state *queue.State, calls []*call, at moment) queue.Time {
	until := at.until()
	for i := range state.Entries {
		if e := &state.Entries[i]; e.End() <= until && concerns(calls, e.ID) {
			until = e.End() - 1
		}
	}
	return until
}

// write returns the record's new version, or "" if the write is not known to have applied.
func (s *Store) write(ctx context.Context, n *slot, w Write) (version string, err error) {
	for alone := n.isolated || s.bulk == nil; ; alone = true {
		request := &swap{Write: w}
		if err = send(ctx, &s.swaps, alone, request); err == nil {
			version, err = request.version, request.err
		}
		// The fault may lie with another record of the batch.
		if alone || !errors.Is(err, ErrUndone) {
			break
		}
	}
	if n.isolated = err != nil && s.bulk != nil; err != nil {
		return "", err
	}
	return version, nil
}

func concerns(calls []*call, id string) bool {
	return slices.ContainsFunc(calls, func(c *call) bool { return c.ref.ID == id })
}

// deadlineOf is when the last of the callers will have given up.
func deadlineOf(calls []*call) time.Time {
	now := time.Now()
	if len(calls) == 0 {
		return now.Add(pollTimeout)
	}
	latest := now.Add(minTimeout)
	for _, c := range calls {
		deadline, ok := c.ctx.Deadline()
		if !ok {
			deadline = now.Add(defaultTimeout)
		}
		if deadline.After(latest) {
			latest = deadline
		}
	}
	return latest
}
