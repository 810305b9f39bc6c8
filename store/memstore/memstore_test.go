package memstore

import (
	"testing"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/drivertest"
)

func TestConformance(t *testing.T) {
	drivertest.Run(t, drivertest.Harness{FakeTime: true, NewSpace: func(*testing.T) drivertest.Space {
		b := new(backend)
		store := newStore(b)
		return drivertest.Space{
			Open: func(*testing.T) driver.Store { return store },
			Size: func(*testing.T) int {
				b.mu.Lock()
				defer b.mu.Unlock()
				return len(b.records)
			},
		}
	}})
}
