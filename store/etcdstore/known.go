package etcdstore

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/holdfast-lock/holdfast/driver"
)

// A knownEntry is one of this store's entries as it was last read or written. While its key is
// unchanged, that is all that a renewal or a release needs to read.
type knownEntry struct {
	*entry
	holds bool
}

// note takes a result of [line.find].
func (s *Store) note(ref driver.Ref, l *line, i int) {
	if standing := l.standing(i); standing == driver.Holding || standing == driver.Waiting {
		s.known.Put(ref, knownEntry{l.entries[i], standing == driver.Holding})
	}
}

// ownLine returns a line of one entry if its standing is known, and otherwise reads the whole.
// Only a write under the condition that the entry is unchanged can confirm the former.
func (s *Store) ownLine(ctx context.Context, name string, known knownEntry, withRecord bool) (*line, error) {
	if known.entry == nil || (!known.holds && !s.crowds.IsBehind(name, known.created)) {
		return s.read(ctx, name, withRecord)
	}
	l := &line{name: name, entries: []*entry{known.entry}}
	if known.holds {
		l.holders = 1
	}
	if withRecord { // the entry is exclusive, so no other one can be running the work
		reply, err := s.commit(ctx, change{then: []clientv3.Op{clientv3.OpGet(s.recordKey(name))}})
		if err != nil {
			return nil, err
		}
		if l.parseRecord(reply.replies[0]); l.damage != nil {
			return s.read(ctx, name, withRecord)
		}
	}
	return l, nil
}
