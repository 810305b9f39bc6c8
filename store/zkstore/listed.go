package zkstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/store/internal/crowd"
)

// A listed is a name's children, none of them read. Calls share it, and so never change it.
type listed struct {
	exists       bool
	entries      []*node // with foreign contenders, in arrival order
	records      []*node // at most one, unless someone else made more
	bystanders   int     // children that are neither
	lastSequence uint64
}

func (s *Store) children(ctx context.Context, path string) ([]string, error) {
	return call(ctx, s, func() ([]string, error) {
		children, _, err := s.conn.Children(path)
		return children, err
	})
}

func (s *Store) list(ctx context.Context, name string) (*listed, error) {
	if s.crowds.View(name) == nil {
		return s.listAlone(ctx, name)
	}
	return s.crowds.Read(ctx, name, func(ctx context.Context) (*listed, error) { return s.listAlone(ctx, name) })
}

func (s *Store) listAlone(ctx context.Context, name string) (*listed, error) {
	path := s.namePath(name)
	children, err := s.children(ctx, path)
	if err != nil && !errors.Is(err, zk.ErrNoNode) {
		return nil, err
	}
	l := &listed{exists: err == nil}
	for _, child := range children {
		switch n := parseChild(path, child); {
		case n == nil:
			l.bystanders++
		case n.isRecord:
			l.records = append(l.records, n)
		default:
			l.entries, l.lastSequence = append(l.entries, n), max(l.lastSequence, n.sequence)
		}
	}
	slices.SortFunc(l.entries, func(a, b *node) int { return cmp.Compare(a.sequence, b.sequence) })
	s.crowds.Saw(name, l, len(l.entries))
	return l, nil
}

// A knownEntry is what the store remembers of a Join. It has a node only if that Join
// succeeded at its first try, and so has left no twin.
type knownEntry struct {
	*node
	holds bool
	// soleUntil is set if it was made together with its name's node and has not been
	// renewed here. Until then Leave can try to delete both without reading them.
	soleUntil int64
}

// answered notes what a call has found out about an entry.
func (s *Store) answered(ref driver.Ref, known knownEntry, answer driver.Answer) {
	known.holds = known.holds || answer.Standing == driver.Holding
	if known.holds {
		s.hangUps.Need(time.Now())
	}
	if known.node != nil {
		s.known.Put(ref, known)
	}
}

// ownLine returns a line of just one entry, and no record, if its standing is known.
// Otherwise it lists the name.
func (s *Store) ownLine(ctx context.Context, name string, known knownEntry) *line {
	if known.node == nil || (!known.holds && !s.crowds.IsBehind(name, int64(known.sequence))) {
		return s.listLine(ctx, name, false)
	}
	l := s.newLine(ctx, name, known.node)
	l.behind = !known.holds
	return l
}

// lineAhead returns a line that is right about an entry, which may be nil, and those ahead of
// it. Near the front of a long queue it reads a few nodes in place of a listing, and no record.
func (s *Store) lineAhead(ctx context.Context, name string, own *node) *line {
	view := s.crowds.View(name)
	if view == nil || own == nil {
		return s.listLine(ctx, name, false)
	}
	place := slices.IndexFunc(view.entries, func(n *node) bool { return n.path == own.path })
	checked := crowd.ToCheck(view.entries[:max(place, 0)], kindOf, own.Kind)
	if place < 0 || checked > crowd.Long || slices.ContainsFunc(view.entries[:checked], (*node).foreign) {
		return s.listLine(ctx, name, false)
	}
	l := s.newLine(ctx, name, view.entries[:place+1]...)
	nodes := l.entries
	if l.load(append(slices.Clip(nodes[:checked]), nodes[place])...); l.err == nil {
		narrower := new(*view)
		narrower.entries = crowd.Remaining(view.entries, checked, func(i int) bool { return nodes[i].contents != nil })
		s.crowds.Narrow(name, view, narrower)
	}
	return l
}
