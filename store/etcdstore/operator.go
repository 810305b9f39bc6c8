package etcdstore

import (
	"cmp"
	"context"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/holdfast-lock/holdfast/driver"
)

// listPage keeps the two reads for each name within one transaction's limit.
const listPage = 60

// Inspect implements [driver.Store].
func (s *Store) Inspect(ctx context.Context, name string) (driver.Snapshot, error) {
	return call(ctx, s, func(ctx context.Context) (driver.Snapshot, error) {
		l, err := s.read(ctx, name, true)
		if err != nil {
			return driver.Snapshot{}, err
		}
		d := s.describer(ctx)
		snapshot := d.snapshot(l)
		return snapshot, cmp.Or(l.damage, d.err)
	})
}

// List implements [driver.Store]. A name that cannot be read in full shows as
// foreign, and Inspect gives the reason.
func (s *Store) List(ctx context.Context, prefix string, visit func(driver.Snapshot) bool) error {
	start := s.stem(prefix)
	// A name's record and its entries need not be neighbours.
	listing := listing{from: cmp.Or(start, "\x00"), end: clientv3.GetPrefixRangeEnd(start), seen: map[string]bool{}}
	for listing.from != "" {
		snapshots, err := call(ctx, s, func(ctx context.Context) ([]driver.Snapshot, error) { return s.nextPage(ctx, &listing) })
		if err != nil {
			return err
		}
		for _, snapshot := range snapshots {
			if !snapshot.Idle() && !visit(snapshot) {
				return nil
			}
		}
	}
	return nil
}

type listing struct {
	from, end string // from is empty after the last page
	seen      map[string]bool
}

func (s *Store) nextPage(ctx context.Context, at *listing) ([]driver.Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, driver.PageTimeout)
	defer cancel()
	page, err := s.client.Get(ctx, at.from, clientv3.WithRange(at.end), clientv3.WithKeysOnly(), clientv3.WithLimit(listPage))
	if err != nil {
		return nil, err
	}
	if at.from = ""; page.More {
		at.from = string(page.Kvs[len(page.Kvs)-1].Key) + "\x00"
	}
	var names []string
	var reads []clientv3.Op
	for _, kv := range page.Kvs {
		if name, ok := s.nameOf(string(kv.Key)); ok && !at.seen[name] {
			at.seen[name] = true
			names, reads = append(names, name), append(reads, s.readOps(name, true)...)
		}
	}
	if len(names) == 0 {
		return nil, nil
	}
	reply, err := s.commit(ctx, change{then: reads})
	if err != nil {
		return nil, err
	}
	d, snapshots := s.describer(ctx), make([]driver.Snapshot, len(names))
	for i, name := range names {
		snapshots[i] = d.snapshot(s.parse(name, reply.revision, reply.replies[2*i:2*i+2]))
	}
	return snapshots, d.err
}

// Break implements [driver.Store]. It takes the holders that it first saw one by
// one, and spares the waiters whom that admits.
func (s *Store) Break(ctx context.Context, req driver.BreakRequest) (driver.Broken, error) {
	return call(ctx, s, func(ctx context.Context) (driver.Broken, error) {
		var broken driver.Broken
		l, err := s.read(ctx, req.Name, false)
		if err != nil {
			return broken, err
		}
		d := s.describer(ctx)
		broken.Foreign = d.foreign(l)
		var doomed []entry
		for i, e := range l.entries[:l.holders] {
			switch {
			case e.foreign && req.Force && req.Token == 0:
				doomed = append(doomed, e)
			case !e.foreign && (req.Token == 0 || req.Token == e.created):
				doomed, broken.Holders = append(doomed, e), append(broken.Holders, d.entry(l, i))
			}
		}
		if d.err != nil {
			return broken, d.err
		}
		for _, e := range doomed {
			if err := s.revoke(ctx, req, e); err != nil {
				return broken, err
			}
		}
		return broken, nil
	})
}

func (s *Store) revoke(ctx context.Context, req driver.BreakRequest, e entry) error {
	for {
		value, until := e.entryValue, e.Expires.Lease
		value.Revoked, value.Keep = true, promise{}
		if req.Now || e.Released || e.foreign {
			until = clientv3.NoLease
		}
		applied, err := s.retire(ctx, change{when: []clientv3.Cmp{e.unchanged()}}, e.key, value, until)
		if err != nil || applied {
			return err
		}
		l, err := s.read(ctx, req.Name, false)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(l.entries, func(now entry) bool { return now.key == e.key && now.created == e.created })
		if i < 0 {
			return nil
		}
		e = l.entries[i]
	}
}
