package crowd

import (
	"sync"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
)

const generation = time.Minute

// A Memory has what a client last knew of its own entries, so that a renewal or a release
// need not look for them. It forgets those that go unused, such as a lease that was handed
// to another process. The zero value is ready for use.
type Memory[T any] struct {
	mu         sync.Mutex
	young, old map[driver.Ref]T
	youngSince time.Time
}

// Put replaces what is known of an entry.
func (m *Memory[T]) Put(ref driver.Ref, known T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.young == nil || time.Since(m.youngSince) > generation {
		m.young, m.old, m.youngSince = map[driver.Ref]T{}, m.young, time.Now()
	}
	m.young[ref] = known
}

// Get returns what is known of an entry.
func (m *Memory[T]) Get(ref driver.Ref) (known T, found bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.get(ref)
}

// Take also forgets it.
func (m *Memory[T]) Take(ref driver.Ref) (known T, found bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	known, found = m.get(ref)
	delete(m.young, ref)
	delete(m.old, ref)
	return known, found
}

func (m *Memory[T]) get(ref driver.Ref) (known T, found bool) {
	if known, found = m.young[ref]; !found {
		known, found = m.old[ref]
	}
	return known, found
}
