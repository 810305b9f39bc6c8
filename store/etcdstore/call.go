package etcdstore

import (
	"cmp"
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// A call is one method of the store while it runs. It keeps its first error and then
// sends nothing more: no change is applied, every name reads as idle, and [run] discards
// the result. Only loops, and changes to what the store remembers, must look at err.
type call struct {
	*Store
	ctx context.Context
	err error

	timesLeft map[clientv3.LeaseID]time.Duration // see left
}

// fail accepts nil.
func (c *call) fail(err error) { c.err = cmp.Or(c.err, err) }

// run gives a method a context that also ends at Close, and explains its error. A member
// that has no leader fails the call at once.
func run[T any](ctx context.Context, s *Store, method func(*call) T) (none T, _ error) {
	if s.life.Err() != nil {
		return none, errClosed
	}
	ctx, cancel := s.life.Bind(clientv3.WithRequireLeader(ctx))
	defer cancel()
	c := &call{Store: s, ctx: ctx}
	switch result := method(c); {
	case c.err == nil:
		return result, nil
	case s.life.Err() != nil:
		return none, errClosed
	default:
		return none, explain(c.err, s.location, s.prefix)
	}
}
