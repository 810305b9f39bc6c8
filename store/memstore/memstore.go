// Package memstore keeps locks in one process's memory, for tests. It behaves as
// the other stores do, and works under [testing/synctest].
//
// Importing it registers the URL "mem:". Each Open of that makes a new, empty
// store. To give several clients one store, pass it to holdfast.New for each.
package memstore

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/queue"
	"github.com/holdfast-lock/holdfast/store/internal/storeurl"
)

func init() {
	driver.Register("mem", func(_ context.Context, raw string) (driver.Store, error) {
		u, err := storeurl.Parse(raw)
		if err != nil {
			return nil, err
		}
		if u.Path != "" || len(u.Hosts) > 0 {
			return nil, driver.Invalidf(`the memory store has no host or path: write just "mem:"`)
		}
		if err := u.Params.Err(); err != nil {
			return nil, err
		}
		return New(), nil
	})
}

// A Store is a [driver.Store] in memory.
type Store struct {
	began time.Time

	mu        sync.Mutex
	names     map[string]*slot
	lastToken int64
}

// A slot is a name that is in use.
type slot struct {
	state    queue.State
	expiry   *time.Timer // settles the state when something in it runs out
	watchers map[string]chan struct{}
}

// New returns an empty store.
func New() *Store { return &Store{began: time.Now(), names: map[string]*slot{}} }

// now follows the monotonic clock.
func (s *Store) now() queue.Time {
	return queue.Time(s.began.UnixMicro() + time.Since(s.began).Microseconds())
}

func (s *Store) update(name string, change func(*slot, queue.Time)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.names[name]
	if n == nil {
		n = &slot{}
	}
	now := s.now()
	n.state.LastToken = s.lastToken
	change(n, now)
	s.lastToken = n.state.LastToken
	n.wake()

	if n.expiry != nil {
		n.expiry.Stop()
	}
	if n.state.Idle() {
		delete(s.names, name)
		return
	}
	s.names[name] = n
	next := n.state.NextExpiry()
	if next == 0 {
		next = n.state.End()
	}
	n.expiry = time.AfterFunc(next.Sub(now), func() {
		s.update(name, func(n *slot, now queue.Time) { n.state.Settle(now) })
	})
}

// wake ends the watch of each entry that no longer waits.
func (n *slot) wake() {
	if len(n.watchers) == 0 {
		return
	}
	stillWaiting := make(map[string]chan struct{}, len(n.watchers))
	for _, e := range n.state.Entries {
		if watcher := n.watchers[e.ID]; watcher != nil && e.Token == 0 {
			stillWaiting[e.ID] = watcher
			delete(n.watchers, e.ID)
		}
	}
	for _, watcher := range n.watchers {
		close(watcher)
	}
	n.watchers = stillWaiting
}

// Join implements [driver.Store].
func (s *Store) Join(_ context.Context, req driver.JoinRequest) (answer driver.Answer, _ error) {
	s.update(req.Name, func(n *slot, now queue.Time) { answer = n.state.Join(req, now) })
	return answer, nil
}

// Watch implements [driver.Store].
func (s *Store) Watch(ctx context.Context, ref driver.Ref) (answer driver.Answer, _ error) {
	for {
		var changed chan struct{}
		s.update(ref.Name, func(n *slot, now queue.Time) {
			if answer = n.state.Poll(ref.ID, now); answer.Standing != driver.Waiting {
				return
			}
			if n.watchers == nil {
				n.watchers = map[string]chan struct{}{}
			}
			if n.watchers[ref.ID] == nil {
				n.watchers[ref.ID] = make(chan struct{})
			}
			changed = n.watchers[ref.ID]
		})
		if changed == nil {
			return answer, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return driver.Answer{}, ctx.Err()
		}
	}
}

// Renew implements [driver.Store].
func (s *Store) Renew(_ context.Context, req driver.RenewRequest) (answer driver.Answer, _ error) {
	s.update(req.Name, func(n *slot, now queue.Time) { answer = n.state.Renew(req, now) })
	return answer, nil
}

// Leave implements [driver.Store].
func (s *Store) Leave(_ context.Context, req driver.LeaveRequest) (standing driver.Standing, _ error) {
	s.update(req.Name, func(n *slot, now queue.Time) { standing = n.state.Leave(req, now) })
	return standing, nil
}

// Break implements [driver.Store].
func (s *Store) Break(_ context.Context, req driver.BreakRequest) (broken driver.Broken, _ error) {
	s.update(req.Name, func(n *slot, now queue.Time) { broken = n.state.Break(req, now) })
	return broken, nil
}

// Forget implements [driver.Store].
func (s *Store) Forget(_ context.Context, name string) (record *driver.Record, _ error) {
	s.update(name, func(n *slot, now queue.Time) { record = n.state.Forget(now) })
	return record, nil
}

// Inspect implements [driver.Store].
func (s *Store) Inspect(_ context.Context, name string) (driver.Snapshot, error) {
	return s.snapshot(name), nil
}

func (s *Store) snapshot(name string) driver.Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := s.names[name]; n != nil {
		return n.state.Snapshot(name, s.now())
	}
	return driver.Snapshot{Name: name}
}

// List implements [driver.Store].
func (s *Store) List(ctx context.Context, prefix string, visit func(driver.Snapshot) bool) error {
	s.mu.Lock()
	names := slices.Collect(maps.Keys(s.names))
	s.mu.Unlock()
	slices.Sort(names)
	for _, name := range names {
		if !strings.HasPrefix(name, prefix) {
			continue
		}
		if snapshot := s.snapshot(name); ctx.Err() != nil || (!snapshot.Idle() && !visit(snapshot)) {
			break
		}
	}
	return ctx.Err()
}

// Diagnose implements [driver.Store].
func (s *Store) Diagnose(context.Context) (driver.Report, error) {
	return driver.Report{
		Store: "memory", Location: "mem:",
		Limits: []string{"Locks exclude only within this process, and end with it."},
	}, nil
}

// Abilities implements [driver.Store].
func (s *Store) Abilities() driver.Abilities { return driver.Abilities{} }

// Close does nothing, so that other clients can go on using the store.
func (s *Store) Close() error { return nil }
