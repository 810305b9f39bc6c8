package etcdstore

import (
	"cmp"
	"context"
	"slices"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/queue"
)

// A line is one name at one revision. With only the name set it is the guess that
// the name is idle, which a write can test without reading first.
type line struct {
	name     string
	revision int64
	entries  []entry // in arrival order
	holders  int     // how many of them hold
	record   *record // nil if there is none, or it was not read
	damage   error   // why some value could not be read
}

// A version is what etcd says about a key.
type version struct {
	key               string
	created, modified int64
	lease             clientv3.LeaseID
}

// An entry that is foreign has no mode, and so counts as exclusive.
type entry struct {
	version
	entryValue
	foreign bool
}

type record struct {
	version
	recordValue
}

func versionOf(kv *mvccpb.KeyValue) version {
	return version{string(kv.Key), kv.CreateRevision, kv.ModRevision, clientv3.LeaseID(kv.Lease)}
}

// unchanged is the condition that nobody has written or deleted the key since.
func (v version) unchanged() clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(v.key), "=", v.modified)
}

// recordUnchanged is also met by a record that is still absent.
func (s *Store) recordUnchanged(l *line) clientv3.Cmp {
	if l.record == nil {
		return version{key: s.recordKey(l.name)}.unchanged()
	}
	return l.record.unchanged()
}

// readOps are the requests whose replies parse takes.
func (s *Store) readOps(name string, withRecord bool) []clientv3.Op {
	ops := []clientv3.Op{clientv3.OpGet(s.queuePrefix(name), clientv3.WithPrefix())}
	if withRecord {
		ops = append(ops, clientv3.OpGet(s.recordKey(name)))
	}
	return ops
}

// read is linearizable: the line is no older than the call.
func (s *Store) read(ctx context.Context, name string, withRecord bool) (*line, error) {
	reply, err := s.commit(ctx, change{then: s.readOps(name, withRecord)})
	if err != nil {
		return nil, err
	}
	return s.parse(name, reply.revision, reply.replies), nil
}

func (s *Store) parse(name string, revision int64, replies []*pb.ResponseOp) *line {
	l, childAt := &line{name: name, revision: revision}, len(s.queuePrefix(name))
	for _, kv := range replies[0].GetResponseRange().GetKvs() {
		e := entry{version: versionOf(kv), foreign: true}
		child := e.key[childAt:]
		if strings.Contains(child, "/") {
			continue // another program's lock on a longer name
		}
		if strings.HasPrefix(child, entryMark) {
			if value, err := decodeEntry(kv); err != nil {
				l.damage = err
			} else {
				e.entryValue, e.foreign = value, false
			}
		}
		l.entries = append(l.entries, e)
	}
	slices.SortStableFunc(l.entries, func(a, b entry) int { return cmp.Compare(a.created, b.created) })
	l.holders = queue.Holders(l.entries, (*entry).kind)
	if len(replies) > 1 {
		for _, kv := range replies[1].GetResponseRange().GetKvs() {
			if value, err := decodeRecord(kv); err != nil {
				l.damage = err
			} else {
				l.record = &record{versionOf(kv), value}
			}
		}
	}
	return l
}

func (e *entry) kind() queue.Kind { return queue.Kind{Mode: e.Mode, Limit: e.Limit} }

// find returns an entry's place, or -1.
func (l *line) find(tag string) int {
	return slices.IndexFunc(l.entries, func(e entry) bool { return e.Tag == tag && !e.foreign })
}

// standing takes a result of find.
func (l *line) standing(i int) driver.Standing {
	switch {
	case i < 0 || l.entries[i].Released:
		return driver.Gone
	case l.entries[i].Revoked:
		return driver.Revoked
	case i < l.holders:
		return driver.Holding
	default:
		return driver.Waiting
	}
}

func (l *line) answer(i int) driver.Answer {
	answer := driver.Answer{Standing: l.standing(i)}
	if answer.Standing == driver.Holding {
		answer.Token = l.entries[i].created
	}
	return answer
}

// recordState needs a record.
func (l *line) recordState() driver.RecordState {
	if l.record.Done {
		return driver.RecordDone
	}
	if l.standing(l.find(l.record.Entry)) == driver.Gone {
		return driver.RecordUnknown
	}
	return driver.RecordRunning
}

// refuses reports whether the record stands in the way of run-once work.
func (l *line) refuses(once driver.Once) bool {
	return l.record != nil && queue.Refuses(l.recordState(), once)
}
