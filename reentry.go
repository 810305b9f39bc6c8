package holdfast

import (
	"context"
	"slices"

	"github.com/holdfast-lock/holdfast/driver"
)

// checkReentry refuses a request that conflicts with a lease of its own caller,
// where that shows without asking the store.
func (c *Client) checkReentry(ctx context.Context, names []string, mode driver.Mode) error {
	for l := range enclosing(ctx) {
		if l.client != c || (mode != driver.Exclusive && mode == l.opts.mode()) {
			continue
		}
		for _, name := range names {
			if l.entryFor(name).token != 0 {
				return reentered(name)
			}
		}
	}
	return nil
}

func reentered(name string) error {
	return driver.Invalidf("%q is already held by this context, and locks are not re-entrant", name)
}

// checkSelfWait refuses to wait for a name if only the caller's own release could end
// the wait. It asks the store, since that alone knows who else is in the queue, and
// whether another client's lease is in this store.
func (l *Lease) checkSelfWait(ctx context.Context, name string) error {
	var tokens []int64
	for outer := range enclosing(ctx) {
		if token := outer.entryFor(name).token; token != 0 {
			tokens = append(tokens, token)
		}
	}
	if len(tokens) == 0 {
		return nil
	}
	c, mode := l.client, Mode(l.opts.mode())
	status, err := c.Status(ctx, name)
	if err != nil {
		return nil // the wait deals with an outage
	}
	isLocal := func(e Entry) bool { return e.Owner.Host == c.host && e.Owner.PID == c.pid }
	own := slices.DeleteFunc(status.Holders, func(e Entry) bool { return !isLocal(e) || !slices.Contains(tokens, e.Token) })
	// This waiter is the last of its kind, or not much ahead of that.
	ahead := status.Waiters
	for len(ahead) > 0 && (!isLocal(ahead[len(ahead)-1]) || ahead[len(ahead)-1].Mode != mode) {
		ahead = ahead[:len(ahead)-1]
	}

	switch {
	case len(own) == 0:
		return nil
	case mode == ModeExclusive || own[0].Mode != mode:
		return reentered(name)
	case mode == ModeCounted && len(own) >= l.opts.limit:
		return driver.Invalidf("this context already holds %q as often as its limit of %d allows, so it would wait for itself", name, l.opts.limit)
	case slices.ContainsFunc(ahead, func(e Entry) bool { return e.Mode != mode }):
		return driver.Invalidf("%q is already held by this context, and someone ahead in the queue waits for that lease, so it would wait for itself", name)
	}
	return nil
}
