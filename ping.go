package holdfast

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync/atomic"

	"github.com/holdfast-lock/holdfast/driver"
)

// A probe is the name that Ping takes. It is reused, so that frequent checks leave
// no trail of idle names, but never by two calls at once or after a failure.
type probe struct{ idle atomic.Pointer[string] }

// Ping returns nil if a lock can be taken now, which it finds out by taking and
// releasing a name of its own. A store that can only be read fails it. Observers
// hear only of the requests that fail.
func (c *Client) Ping(ctx context.Context) error {
	name := c.probe.idle.Swap(nil)
	if name == nil {
		name = new("holdfast health check " + rand.Text())
	}
	join := driver.JoinRequest{
		Ref:  driver.Ref{Name: *name, ID: rand.Text()[:idLength]},
		Mode: driver.Exclusive, TTL: max(DefaultTTL, c.abilities.MinTTL), Owner: driver.Owner{Host: c.host, PID: c.pid},
	}
	err := c.call(ctx, "ping", func(ctx context.Context) error {
		answer, err := c.store.Join(ctx, join)
		if err != nil {
			return err
		}
		if answer.Standing != driver.Holding {
			return fmt.Errorf("it answered %q for a name that nobody else uses", answer.Standing)
		}
		_, err = c.store.Leave(ctx, driver.LeaveRequest{Ref: join.Ref})
		return err
	})
	if err == nil {
		c.probe.idle.Store(name)
	}
	return err
}
