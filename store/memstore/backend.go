package memstore

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/store/recordstore"
)

// A backend deletes each record as it falls vacant, so an idle store has no goroutine or timer.
type backend struct {
	began time.Time

	mu       sync.Mutex
	records  map[string]*record
	versions int64
	floor    int64
}

type record struct {
	recordstore.Record
	expiry *time.Timer
}

// now follows the monotonic clock.
func (b *backend) now() time.Time { return b.began.Add(time.Since(b.began)) }

func (b *backend) Get(_ context.Context, name string) (recordstore.Record, time.Time, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r := b.records[name]; r != nil {
		return r.Record, b.now(), nil
	}
	return recordstore.Record{Token: b.floor}, b.now(), nil
}

func (b *backend) Swap(_ context.Context, w recordstore.Write) (string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.remove(w.Name, w.Version) {
		return "", nil
	}
	b.versions++
	r := &record{Record: w.Record}
	r.Version, b.floor = strconv.FormatInt(b.versions, 10), max(b.floor, r.Token)
	if left := r.Ends.Sub(b.now()); left > 0 {
		b.records[r.Name], r.expiry = r, time.AfterFunc(left, func() { _ = b.Delete(context.Background(), r.Name, r.Version) })
	}
	return r.Version, nil
}

func (b *backend) Delete(_ context.Context, name, version string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.remove(name, version)
	return nil
}

// remove reports whether the name had the version. It needs b.mu.
func (b *backend) remove(name, version string) bool {
	r := b.records[name]
	if r == nil || r.Version != version {
		return r == nil && version == ""
	}
	r.expiry.Stop()
	delete(b.records, name)
	return true
}

func (b *backend) List(_ context.Context, prefix, _ string) (recordstore.Page, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	page := recordstore.Page{Now: b.now()}
	for name, r := range b.records {
		if strings.HasPrefix(name, prefix) {
			page.Records = append(page.Records, r.Record)
		}
	}
	slices.SortFunc(page.Records, func(a, b recordstore.Record) int { return strings.Compare(a.Name, b.Name) })
	return page, nil
}

func (b *backend) Describe(context.Context) (driver.Report, error) {
	return driver.Report{Store: "memory", Location: "mem:", Limits: []string{"Locks exclude only within this process, and end with it."}}, nil
}
