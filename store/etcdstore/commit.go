package etcdstore

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// maxFlights lets one transaction be prepared while another is synced.
	maxFlights = 2
	// maxGroup keeps a transaction within etcd's default of 128 operations.
	maxGroup = 40
	// groupPatience bounds the wait behind other transactions, which may hang.
	groupPatience = 100 * time.Millisecond
	groupTimeout  = 5 * time.Second
)

// A change is a conditional write to one name.
type change struct {
	name      string
	when      []clientv3.Cmp
	then      []clientv3.Op
	otherwise []clientv3.Op
}

type result struct {
	applied  bool
	revision int64
	replies  []*pb.ResponseOp // to then if applied, else to otherwise
}

// commit sends a change in a transaction of its own.
func (s *Store) commit(ctx context.Context, c change) (result, error) {
	send := func() (*clientv3.TxnResponse, error) {
		return s.client.Txn(ctx).If(c.when...).Then(c.then...).Else(c.otherwise...).Commit()
	}
	reply, err := send()
	// A member with no leader turns a request away unread, and the client asks its
	// members in turn. A call of several requests could meet that one every time.
	for tries := 1; errors.Is(err, rpctypes.ErrNoLeader) && tries < len(s.client.Endpoints()); tries++ {
		reply, err = send()
	}
	if err != nil {
		if isLeaseGone(err) {
			s.leases.forget()
		}
		return result{}, err
	}
	return result{reply.Succeeded, reply.Header.Revision, reply.Responses}, nil
}

// isLeaseGone reports that etcd applied none of a transaction, because a lease
// that it names has ended.
func isLeaseGone(err error) bool { return errors.Is(err, rpctypes.ErrLeaseNotFound) }

// A group lets changes that overlap in time share a transaction.
type group struct {
	mu      sync.Mutex
	flights int
	waiting []*rider
}

// A rider is a change that waits for a shared transaction. If it is done with
// neither an error nor an applied result, etcd has certainly not applied it.
type rider struct {
	change
	done   chan struct{}
	result result
	err    error
}

// commitGrouped is commit for a change whose conditions are expected to hold. A
// lone caller sends at once.
func (s *Store) commitGrouped(ctx context.Context, c change) (result, error) {
	r := s.group.board(c)
	if r == nil {
		defer s.land()
		return s.commit(ctx, c)
	}
	for patience := time.After(groupPatience); ; {
		select {
		case <-r.done:
			if r.err != nil || r.result.applied {
				return r.result, r.err
			}
			return s.commit(ctx, c)
		case <-patience:
			if s.group.withdraw(r) {
				return s.commit(ctx, c)
			}
		case <-ctx.Done():
			s.group.withdraw(r)
			return result{}, ctx.Err()
		}
	}
}

// board returns nil if the caller may start a flight, which it must land.
func (g *group) board(c change) *rider {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.flights < maxFlights {
		g.flights++
		return nil
	}
	r := &rider{change: c, done: make(chan struct{})}
	g.waiting = append(g.waiting, r)
	return r
}

// withdraw reports whether the rider was still unsent.
func (g *group) withdraw(r *rider) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.Index(g.waiting, r)
	if i >= 0 {
		g.waiting = slices.Delete(g.waiting, i, i+1)
	}
	return i >= 0
}

// land ends a flight, and starts the next if anyone waits.
func (s *Store) land() {
	g := &s.group
	g.mu.Lock()
	defer g.mu.Unlock()
	n := min(len(g.waiting), maxGroup)
	if n == 0 {
		g.flights--
		return
	}
	riders := slices.Clone(g.waiting[:n])
	g.waiting = slices.Delete(g.waiting, 0, n)
	go func() {
		defer s.land()
		s.fly(riders)
	}()
}

// fly applies all the riders' changes or none.
func (s *Store) fly(riders []*rider) {
	var all change
	var aboard []*rider
	for _, r := range riders {
		// Two entries made at one revision would have no order and the same token.
		if slices.ContainsFunc(aboard, func(other *rider) bool { return other.name == r.name }) {
			close(r.done)
			continue
		}
		aboard = append(aboard, r)
		all.when, all.then = append(all.when, r.when...), append(all.then, r.then...)
	}
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(s.life), groupTimeout)
	defer cancel()
	shared, err := s.commit(ctx, all)
	if isLeaseGone(err) || errors.Is(err, rpctypes.ErrPermissionDenied) ||
		errors.Is(err, rpctypes.ErrTooManyOps) || errors.Is(err, rpctypes.ErrRequestTooLarge) {
		err = nil // nothing was applied, and each may succeed alone
	}
	for _, r := range aboard {
		if r.err = err; shared.applied {
			n := len(r.then)
			r.result, shared.replies = result{true, shared.revision, shared.replies[:n]}, shared.replies[n:]
		}
		close(r.done)
	}
}
