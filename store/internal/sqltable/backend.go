package sqltable

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/queue"
	"github.com/holdfast-lock/holdfast/store/recordstore"
)

const (
	sweepEvery = 4 * time.Second
	// IdleWithin is how soon a row is deleted after its name fell idle, provided that
	// some client is open.
	IdleWithin = 15 * time.Second
	// parkAfter is the life beyond which a row is parked. See [Write.ParkedUntil].
	parkAfter = 2 * time.Minute

	listPage, sweepPage = 250, 500
)

// New returns a store that owns db. It sends no statement yet.
func New(db Database) *recordstore.Store {
	return recordstore.New(Backend{db}, recordstore.Options{ChecksTime: true, SweepEvery: sweepEvery, HangUp: db.HangUp(), Explain: db.Waits().explain})
}

// A Backend is a [recordstore.Backend] with both extras. It makes the table at the first
// write of a name, and until then reads every row as absent.
type Backend struct{ Database }

// Get implements [recordstore.Backend].
func (b Backend) Get(ctx context.Context, name string) (recordstore.Record, time.Time, error) {
	records, now, err := b.GetAll(ctx, []string{name})
	return records[0], now, err
}

// GetAll implements [recordstore.Bulk].
func (b Backend) GetAll(ctx context.Context, names []string) ([]recordstore.Record, time.Time, error) {
	reading, err := b.Read(ctx, names)
	records := make([]recordstore.Record, len(names))
	for i, name := range names {
		if at := slices.IndexFunc(reading.Rows, func(row Row) bool { return row.Name == name }); at >= 0 {
			records[i] = reading.Rows[at].record(reading.Now)
		}
	}
	return records, time.UnixMicro(int64(reading.Now)), unlessNoTable(err)
}

func unlessNoTable(err error) error {
	if errors.Is(err, ErrNoTable) {
		return nil
	}
	return err
}

func (r Row) record(now queue.Time) recordstore.Record {
	record := recordstore.Record{Name: r.Name, Token: r.Token, Ends: time.UnixMicro(int64(r.Ends)), Data: r.State}
	if r.Version != 0 {
		record.Version = strconv.FormatInt(r.Version, 10)
	}
	if r.Ends == math.MaxInt64 || (r.Version == 0 && r.Ends > now) {
		record.Damage = errors.New("the version or the end in its row is impossible")
	}
	return record
}

// ParseVersion returns a row's version for a record's, and 0 for "".
func ParseVersion(text string) int64 {
	version, _ := strconv.ParseInt(text, 10, 64)
	return version
}

// Swap implements [recordstore.Backend].
func (b Backend) Swap(ctx context.Context, w recordstore.Write) (string, error) {
	versions, err := b.SwapAll(ctx, []recordstore.Write{w})
	return versions[0], err
}

// SwapAll implements [recordstore.Bulk].
func (b Backend) SwapAll(ctx context.Context, records []recordstore.Write) ([]string, error) {
	writes, versions := make([]Write, len(records)), make([]string, len(records))
	for i, r := range records {
		w := &writes[i]
		w.Row = Row{Name: r.Name, Version: 1 + rand.Int64N(math.MaxInt64), Token: r.Token, Ends: queue.Time(r.Ends.UnixMicro()), State: r.Data}
		w.Replaces, w.From, w.Until, w.Wake = ParseVersion(r.Version), queue.Time(r.From.UnixMicro()), queue.Time(r.Until.UnixMicro()), r.Notice
		if w.Ends > w.From.Add(parkAfter) {
			w.ParkedUntil = w.Ends
		}
	}
	applied, err := b.Write(ctx, writes)
	switch {
	case errors.Is(err, ErrNoTable) && writes[0].Name != recordstore.FloorName:
		return versions, b.ensureTable(ctx)
	case errors.Is(err, ErrCollided):
		return versions, nil
	case err != nil:
		return versions, err
	}
	for i, w := range writes {
		if applied[i] {
			versions[i] = strconv.FormatInt(w.Version, 10)
		}
	}
	return versions, nil
}

// ensureTable does not mind a failure to create if someone else has succeeded.
func (b Backend) ensureTable(ctx context.Context) error {
	createErr := b.CreateTable(ctx)
	if _, err := b.Read(ctx, []string{recordstore.FloorName}); err != nil {
		return cmp.Or(createErr, err)
	}
	return nil
}

// DeleteIdle implements [recordstore.Bulk].
func (b Backend) DeleteIdle(ctx context.Context, cutoff time.Time, floor int64) (more bool, _ error) {
	deleted, err := b.Sweep(ctx, queue.Time(cutoff.UnixMicro()), floor, sweepPage)
	return deleted == sweepPage, err
}

// List implements [recordstore.Backend]. Its range has every row, whatever bytes the name has.
func (b Backend) List(ctx context.Context, prefix, cursor string) (page recordstore.Page, _ error) {
	reading, err := b.ReadRange(ctx, max(prefix, cursor), prefix+strings.Repeat("\xff", driver.MaxNameLength+1), listPage)
	for _, row := range reading.Rows {
		page.Records = append(page.Records, row.record(reading.Now))
	}
	if page.Now = time.UnixMicro(int64(reading.Now)); len(reading.Rows) == listPage {
		page.Next = reading.Rows[listPage-1].Name + "\x00"
	}
	return page, unlessNoTable(err)
}
