package etcdstore

import (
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
func (c *call) ownLine(name string, known knownEntry, withRecord bool) *line {
	if known.entry == nil || (!known.holds && !c.crowds.IsBehind(name, known.created)) {
		return c.read(name, withRecord)
	}
	l := &line{name: name, entries: []*entry{known.entry}}
	if known.holds {
		l.holders = 1
	}
	if withRecord { // the entry is exclusive, so no other one can be running the work
		l.parseRecord(c.commit(change{then: []clientv3.Op{clientv3.OpGet(c.recordKey(name))}}).replies)
	}
	if l.damage != nil {
		return c.read(name, withRecord)
	}
	return l
}
