// Package memstore keeps locks in one process's memory, for tests. It behaves as
// the other stores do, and works under [testing/synctest].
//
// Importing it registers the URL "mem:". Each Open of that makes a new, empty
// store. To give several clients one store, pass it to holdfast.New for each.
package memstore

import (
	"context"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/store/internal/storeurl"
	"github.com/holdfast-lock/holdfast/store/recordstore"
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
		return New(), u.Params.Err()
	})
}

// A Store is a [driver.Store] in memory.
type Store struct{ *engine }

// engine keeps the field, and so package recordstore, out of the compatibility promise.
type engine = recordstore.Store

// New returns an empty store.
func New() *Store { return newStore(new(backend)) }

func newStore(b *backend) *Store {
	b.began, b.records = time.Now(), map[string]*record{}
	return &Store{recordstore.New(b, recordstore.Options{Local: true})}
}

// Close does nothing, so that other clients can go on using the store.
func (s *Store) Close() error { return nil }
