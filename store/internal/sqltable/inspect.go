package sqltable

import (
	"context"
	"errors"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/queue"
)

const (
	listPage = 250
	maxName  = 512
)

// Inspect implements [driver.Store].
func (s *Store) Inspect(ctx context.Context, name string) (driver.Snapshot, error) {
	ctx, cancel := s.bind(ctx)
	defer cancel()
	began := time.Now()
	rows, err := s.readExisting(ctx, []string{name})
	switch {
	case errors.Is(err, ErrNoTable):
		return driver.Snapshot{Name: name}, nil
	case err != nil:
		return driver.Snapshot{}, s.db.Waits().explain(err, began)
	}
	return snapshot(rows[0].row, rows[0].at.now)
}

// List implements [driver.Store].
func (s *Store) List(ctx context.Context, prefix string, visit func(driver.Snapshot) bool) error {
	ctx, cancel := s.bind(ctx)
	defer cancel()
	// The range leaves out the floor, but no other row, whatever bytes its name has.
	from, before := max(prefix, FloorName+"\x00"), prefix+strings.Repeat("\xff", maxName+1)
	for {
		began := time.Now()
		pageCtx, cancel := context.WithTimeout(ctx, driver.PageTimeout)
		page, err := s.db.ReadRange(pageCtx, from, before, listPage)
		cancel()
		switch {
		case errors.Is(err, ErrNoTable):
			return nil
		case err != nil:
			return s.db.Waits().explain(err, began)
		}
		for _, row := range page.Rows {
			shot, err := snapshot(row, page.Now)
			if err != nil || (!shot.Idle() && !isName(row.Name)) {
				shot = driver.Snapshot{Name: row.Name, Foreign: &driver.Foreign{Kind: "unreadable row (damaged, or in a newer Holdfast format)"}}
			}
			if !shot.Idle() && !visit(shot) {
				return nil
			}
			from = row.Name + "\x00"
		}
		if len(page.Rows) < listPage {
			return nil
		}
	}
}

func isName(text string) bool {
	return len(text) <= maxName && utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

func snapshot(row Row, now queue.Time) (driver.Snapshot, error) {
	state, err := decode(row, nil, moment{now: now})
	if err != nil {
		return driver.Snapshot{}, err
	}
	return state.Snapshot(row.Name, now), nil
}
