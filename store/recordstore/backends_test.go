package recordstore_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-lock/holdfast/store/recordstore"
)

// coarse tells the time as an HTTP Date does, on a clock that is set wrong.
type coarse struct{ recordstore.Backend }

func asDate(t time.Time) time.Time {
	return t.Add(time.Hour + 900*time.Millisecond).Truncate(time.Second)
}

func (c coarse) Get(ctx context.Context, name string) (recordstore.Record, time.Time, error) {
	record, now, err := c.Backend.Get(ctx, name)
	return record, asDate(now), err
}

func (c coarse) List(ctx context.Context, prefix, cursor string) (recordstore.Page, error) {
	page, err := c.Backend.List(ctx, prefix, cursor)
	page.Now = asDate(page.Now)
	return page, err
}

// hooked passes each swap of a name through a function, and counts the requests.
type hooked struct {
	recordstore.Backend
	around      func(swap func()) error
	gets, swaps atomic.Int32
}

func (h *hooked) Get(ctx context.Context, name string) (recordstore.Record, time.Time, error) {
	if name != recordstore.FloorName {
		h.gets.Add(1)
	}
	return h.Backend.Get(ctx, name)
}

func (h *hooked) Swap(ctx context.Context, w recordstore.Write) (version string, err error) {
	swap := func() { version, err = h.Backend.Swap(ctx, w) }
	if w.Name == recordstore.FloorName {
		swap()
		return version, err
	}
	h.swaps.Add(1)
	if failure := h.around(swap); failure != nil {
		return "", failure
	}
	return version, err
}

// distant takes up to a millisecond on each way, so that calls overlap and conflict.
func distant(b recordstore.Backend) *hooked {
	return &hooked{Backend: b, around: func(swap func()) error {
		time.Sleep(rand.N(time.Millisecond))
		swap()
		time.Sleep(rand.N(time.Millisecond))
		return nil
	}}
}

// able is a table with every extra, as a SQL database is.
type able struct {
	*table
	listeners sync.Map // of *func(string)
}

func (a *able) GetAll(_ context.Context, names []string) (records []recordstore.Record, _ time.Time, _ error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, name := range names {
		records = append(records, a.records[name])
	}
	return records, time.Now(), nil
}

func (a *able) SwapAll(ctx context.Context, writes []recordstore.Write) ([]string, error) {
	for i := range writes[1:] {
		if len(writes) > recordstore.MaxBatch || writes[i].Name >= writes[i+1].Name {
			return nil, errors.New("the batch is too large, or not sorted")
		}
	}
	time.Sleep(rand.N(time.Millisecond))
	versions := make([]string, len(writes))
	for i, w := range writes {
		old, now, _ := a.Get(ctx, w.Name)
		if w.Version == "" && !old.Ends.After(w.From) && old.Token < w.From.UnixMicro() {
			w.Version = old.Version
		}
		if now = now.Truncate(time.Microsecond); !now.Before(w.From) && !now.After(w.Until) {
			versions[i], _ = a.Swap(ctx, w)
		}
		for notify := range a.listeners.Range {
			if versions[i] != "" && w.Notice != "" {
				(*notify.(*func(string)))(w.Notice)
			}
		}
	}
	return versions, nil
}

func (a *able) DeleteIdle(ctx context.Context, cutoff time.Time, floor int64) (bool, error) {
	page, _ := a.List(ctx, "", "")
	for _, r := range page.Records {
		if r.Name != recordstore.FloorName && !r.Ends.After(cutoff) && r.Token <= floor {
			_ = a.Delete(ctx, r.Name, r.Version)
		}
	}
	return false, nil
}

func (a *able) Listen(ctx context.Context, ready func(), notify func(string)) error {
	a.listeners.Store(&notify, nil)
	defer a.listeners.Delete(&notify)
	ready()
	<-ctx.Done()
	return ctx.Err()
}
