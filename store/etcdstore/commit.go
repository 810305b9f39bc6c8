package etcdstore

import (
	"context"
	"errors"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/holdfast-lock/holdfast/store/internal/batch"
)

// A change is a conditional write to one name.
type change struct {
	key       string // of the entry that it writes or deletes
	urgent    bool
	when      []clientv3.Cmp
	then      []clientv3.Op
	otherwise []clientv3.Op
}

type result struct {
	applied   bool
	leaseGone bool // nothing was done, because a lease that the change names has ended
	revision  int64
	replies   []*pb.ResponseOp // to then if applied, else to otherwise
}

// commit sends a change in a transaction of its own.
func (c *call) commit(ch change) (r result) {
	if c.err == nil {
		r, c.err = c.transact(c.ctx, ch)
	}
	return r
}

func (s *Store) transact(ctx context.Context, c change) (result, error) {
	send := func() (*clientv3.TxnResponse, error) {
		return s.client.Txn(ctx).If(c.when...).Then(c.then...).Else(c.otherwise...).Commit()
	}
	reply, err := send()
	// A member with no leader turns a request away unread, and the client asks its
	// members in turn. A call of several requests could meet that one every time.
	// One try is spare, as a probe may just have taken that member off the list.
	for tries := 0; errors.Is(err, rpctypes.ErrNoLeader) && tries < len(s.client.Endpoints()); tries++ {
		reply, err = send()
	}
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		s.leases.forget()
		return result{leaseGone: true}, nil
	}
	if err != nil {
		return result{}, err
	}
	return result{applied: reply.Succeeded, revision: reply.Header.Revision, replies: reply.Responses}, nil
}

// newBatcher lets changes that overlap in time share a transaction. Two may be under
// way, so that one is prepared while another is synced. The size keeps a transaction
// within etcd's default of 128 operations.
func (s *Store) newBatcher() *batch.Batcher[*batchedChange] {
	return &batch.Batcher[*batchedChange]{Life: s.life, Send: s.commitAll, MaxSize: 40, Parallel: 2, StalledAfter: 100 * time.Millisecond}
}

// A batchedChange that ends with neither an error nor an applied result has certainly
// not been applied.
type batchedChange struct {
	change
	result result
	err    error
}

// commitBatched is commit for a change whose conditions are expected to hold.
func (c *call) commitBatched(ch change) (r result) {
	if c.err != nil || c.batcher.Alone(func() { r = c.commit(ch) }) {
		return r
	}
	b := &batchedChange{change: ch}
	if c.err = c.batcher.Submit(c.ctx, &batch.Pending[*batchedChange]{Request: b, Urgent: ch.urgent}); c.err != nil {
		return result{}
	}
	if c.err = b.err; b.result.applied {
		return b.result
	}
	return c.commit(ch)
}

// commitAll applies the first change of each key, or none. Two entries of a name that were
// made at one revision would have no order, but all joins in a batch want its first key.
func (s *Store) commitAll(ctx context.Context, changes []*batchedChange) {
	var all change
	var included []*batchedChange
	for _, c := range changes {
		if !slices.ContainsFunc(included, func(other *batchedChange) bool { return other.key == c.key }) {
			included = append(included, c)
			all.when, all.then = append(all.when, c.when...), append(all.then, c.then...)
		}
	}
	shared, err := s.transact(clientv3.WithRequireLeader(ctx), all)
	if errors.Is(err, rpctypes.ErrPermissionDenied) || errors.Is(err, rpctypes.ErrDuplicateKey) ||
		errors.Is(err, rpctypes.ErrTooManyOps) || errors.Is(err, rpctypes.ErrRequestTooLarge) {
		err = nil // nothing was applied, and each may succeed alone
	}
	for _, c := range included {
		if c.err = err; shared.applied {
			c.result = shared
			c.result.replies, shared.replies = shared.replies[:len(c.then)], shared.replies[len(c.then):]
		}
	}
}
