package etcdstore

import (
	"context"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/holdfast-lock/holdfast/driver"
)

// A describer puts lines into the driver's terms. It asks etcd once about each
// lease, and keeps the first error for its user to check at the end.
type describer struct {
	store *Store
	ctx   context.Context
	known map[clientv3.LeaseID]time.Duration
	err   error
}

func (s *Store) describer(ctx context.Context) *describer {
	return &describer{store: s, ctx: ctx, known: map[clientv3.LeaseID]time.Duration{}}
}

// left is positive for a key with a lease, which blocks until etcd deletes it.
func (d *describer) left(id clientv3.LeaseID) time.Duration {
	if _, asked := d.known[id]; !asked && id != clientv3.NoLease && d.err == nil {
		var left time.Duration
		left, d.err = d.store.timeLeft(d.ctx, id)
		d.known[id] = max(left, time.Second)
	}
	return d.known[id]
}

func (d *describer) entry(l *line, i int) driver.Entry {
	e := l.entries[i]
	described := driver.Entry{
		Mode: e.Mode, Limit: e.Limit, Owner: driver.Owner(e.Owner),
		Age: e.Joined.age(), Waited: e.Waited, Left: d.left(e.lease), Revoked: e.Revoked, Released: e.Released,
	}
	if i < l.holders {
		described.Token = e.created
	}
	return described
}

func (d *describer) record(l *line) *driver.Record {
	r := l.record
	if r == nil {
		return nil
	}
	return &driver.Record{
		State: l.recordState(), Owner: driver.Owner(r.Owner), Token: r.Token,
		Age: r.Written.age(), Left: d.left(r.lease),
	}
}

// foreign returns nil unless a foreign key holds the name.
func (d *describer) foreign(l *line) *driver.Foreign {
	if len(l.entries) == 0 || !l.entries[0].foreign {
		return nil
	}
	first, kind := l.entries[0], "etcd lock"
	switch {
	case strings.HasPrefix(first.key, d.store.queuePrefix(l.name)+entryMark):
		kind = "unreadable Holdfast entry"
	case first.lease == clientv3.NoLease:
		kind = "etcd key"
	}
	return &driver.Foreign{Kind: kind, Left: d.left(first.lease)}
}

func (d *describer) snapshot(l *line) driver.Snapshot {
	snapshot := driver.Snapshot{Name: l.name, Record: d.record(l), Foreign: d.foreign(l)}
	if l.damage != nil {
		snapshot.Foreign = &driver.Foreign{Kind: "unreadable etcd key"}
	}
	for i := range l.entries {
		switch {
		case l.entries[i].foreign:
		case i < l.holders:
			snapshot.Holders = append(snapshot.Holders, d.entry(l, i))
		default:
			snapshot.Waiters = append(snapshot.Waiters, d.entry(l, i))
		}
	}
	return snapshot
}

// blocked answers Busy or Waiting for a line that has a holder.
func (s *Store) blocked(ctx context.Context, l *line, standing driver.Standing) (driver.Answer, error) {
	if l.entries[0].foreign {
		return driver.Answer{Standing: standing, Foreign: true}, nil
	}
	d := s.describer(ctx)
	holder := d.entry(l, 0)
	return driver.Answer{Standing: standing, Holder: &holder}, d.err
}

func (s *Store) recorded(ctx context.Context, l *line) (driver.Answer, error) {
	d := s.describer(ctx)
	record := d.record(l)
	record.Result = l.record.Result
	return driver.Answer{Standing: driver.Recorded, Record: record}, d.err
}
