package sqltable

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/queue"
)

// parkAfter is the life beyond which a row is parked. See [Write.ParkedUntil].
const parkAfter = 2 * time.Minute

// found is a row and when it was read. A row that is absent has version 0.
type found struct {
	row Row
	at  moment
}

// readRows creates the table if it is missing.
func (s *Store) readRows(ctx context.Context, names []string) ([]found, error) {
	rows, err := s.readExisting(ctx, names)
	if errors.Is(err, ErrNoTable) {
		return s.createAndRead(ctx, names)
	}
	return rows, err
}

func (s *Store) createAndRead(ctx context.Context, names []string) ([]found, error) {
	select {
	case s.creating <- struct{}{}:
		defer func() { <-s.creating }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	// A failure to create does not matter if someone else has succeeded.
	createErr := s.db.CreateTable(ctx)
	rows, err := s.readExisting(ctx, names)
	if err != nil && createErr != nil {
		return nil, createErr
	}
	return rows, err
}

// readExisting reads the floor with the rows, because only the floor of the same
// instant covers the tokens of a row that is absent.
func (s *Store) readExisting(ctx context.Context, names []string) ([]found, error) {
	reading, err := s.db.Read(ctx, append(slices.Clip(names), FloorName))
	if err != nil {
		return nil, err
	}
	byName := make(map[string]Row, len(reading.Rows))
	for _, row := range reading.Rows {
		byName[row.Name] = row
	}
	at := moment{now: reading.Now, floor: byName[FloorName].Token}
	s.clock.observe(at)
	if sweepIsDue(byName[FloorName], at.now) {
		s.sweeper.prompt()
	}

	rows := make([]found, len(names))
	for i, name := range names {
		rows[i] = found{row: byName[name], at: at}
		rows[i].row.Name = name
	}
	return rows, nil
}

// writeRows reports the outcomes in the order that it was given the writes.
func (s *Store) writeRows(ctx context.Context, writes []Write) ([]bool, error) {
	order := make([]int, len(writes))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return strings.Compare(writes[a].Name, writes[b].Name) })
	// A name comes twice only as its first write times out, and that one stays behind.
	sorted, sent := make([]Write, 0, len(writes)), order[:0:0]
	for _, i := range order {
		if last := len(sent) - 1; last < 0 || sorted[last].Name != writes[i].Name {
			sorted, sent = append(sorted, writes[i]), append(sent, i)
		} else if i > sent[last] {
			sorted[last], sent[last] = writes[i], i
		}
	}

	outcomes := make([]bool, len(writes))
	applied, err := s.db.Write(ctx, sorted)
	switch {
	case errors.Is(err, ErrCollided), errors.Is(err, ErrNoTable):
		return outcomes, nil // the read that follows makes the table again
	case err != nil:
		return nil, err
	}
	for position, i := range sent {
		outcomes[i] = applied[position]
	}
	return outcomes, nil
}

// decode returns the queue that a row holds at a moment. If the caller already
// has the row's State decoded, it gives that up as known.
func decode(row Row, known *queue.State, at moment) (state *queue.State, err error) {
	switch {
	case at.floor >= maxToken:
		return nil, driver.Refuse(errors.New("the row with the empty name has an impossible token; set it to the greatest token that was given out"))
	case row.Token >= maxToken, row.Ends == math.MaxInt64:
		err = errors.New("its token or its end is impossible")
	case row.Ends <= at.now:
		state = new(queue.State)
	case row.Version == 0:
		err = errors.New("its version is not a positive number")
	case known != nil:
		state = known
	default:
		state, err = queue.Decode(row.State)
	}
	if err != nil {
		return nil, driver.Refuse(fmt.Errorf("the row of %q cannot be read, so the name is refused until that row runs out or is deleted: %w", row.Name, err))
	}
	state.LastToken = max(state.LastToken, row.Token, at.floor)
	return state, nil
}

// encode returns the write that puts state in the place of old.
func encode(old Row, state *queue.State, at moment) Write {
	w := replacement(old, at)
	w.Token, w.Ends, w.State = state.LastToken, max(state.End(), at.now), state.Encode()
	if w.Ends > at.now.Add(parkAfter) {
		w.ParkedUntil = w.Ends
	}
	return w
}

func replacement(old Row, at moment) Write {
	return Write{
		Row:      Row{Name: old.Name, Version: 1 + rand.Int64N(math.MaxInt64)},
		Replaces: old.Version, From: at.now, Until: at.until(),
	}
}
