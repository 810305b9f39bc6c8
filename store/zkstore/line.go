package zkstore

import (
	"context"
	"errors"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/queue"
)

// A line is one listing of a name's children, whose data is read as it is needed.
// Nodes that turn out to be gone drop out of it.
type line struct {
	*Store
	name, path string
	exists     bool
	fresh      bool    // listed after a write of this call, so not by a member that lags
	entries    []*node // with foreign contenders, in arrival order
	records    []*node // at most one, unless someone else made more
	bystanders int     // children that are neither
	// behind says that it has just the caller's entry, which is known to wait.
	behind bool
}

// withLine lists a name and calls use, again and again while that meets a
// conflict. Fresh says that the caller has just had a reply to a write.
func withLine[T any](ctx context.Context, s *Store, name string, fresh bool, use func(*line) (T, error)) (result T, _ error) {
	for ; ; fresh = true {
		listing, err := s.list(ctx, name)
		if err != nil {
			return result, err
		}
		l := s.newLine(name, listing.entries)
		l.exists, l.fresh, l.records, l.bystanders = listing.exists, fresh, copyNodes(listing.records), listing.bystanders
		if result, err := use(l); !isConflict(err) {
			return result, err
		}
	}
}

// withPart is withLine that first tries a part of the line, unless that is nil.
func withPart[T any](ctx context.Context, s *Store, name string, part *line, use func(*line) (T, error)) (T, error) {
	if part != nil {
		if result, err := use(part); !isConflict(err) {
			return result, err
		}
	}
	return withLine(ctx, s, name, part != nil, use)
}

func (s *Store) newLine(name string, entries []*node) *line {
	return &line{Store: s, name: name, path: s.namePath(name), entries: copyNodes(entries)}
}

func copyNodes(nodes []*node) []*node {
	values, copies := make([]node, len(nodes)), make([]*node, len(nodes))
	for i, n := range nodes {
		values[i] = *n
		copies[i] = &values[i]
	}
	return copies
}

func (s *Store) read(ctx context.Context, path string) (*contents, error) {
	return call(ctx, s, func() (*contents, error) {
		data, stat, err := s.conn.Get(path)
		if err != nil {
			return nil, err
		}
		return decodeContents(path, data, stat)
	})
}

// load reads those of the nodes that are the store's and are still unread. No node
// may be given twice.
func (l *line) load(ctx context.Context, nodes ...*node) error {
	unread := slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return n.foreign() || n.contents != nil })
	err := inParallel(ctx, len(unread), func(ctx context.Context, i int) (err error) {
		if unread[i].contents, err = l.read(ctx, unread[i].path); errors.Is(err, zk.ErrNoNode) {
			return nil
		}
		return err
	})
	if err == nil {
		l.drop(slices.DeleteFunc(unread, func(n *node) bool { return n.contents != nil }))
	}
	return err
}

// loadAll reads records last, for the reason given at [line.record].
func (l *line) loadAll(ctx context.Context) error {
	if err := l.load(ctx, l.entries...); err != nil {
		return err
	}
	return l.load(ctx, l.records...)
}

// drop makes new slices, so that those which callers hold stay as they are.
func (l *line) drop(gone []*node) {
	if len(gone) > 0 {
		isGone := func(n *node) bool { return slices.Contains(gone, n) }
		l.entries = slices.DeleteFunc(slices.Clone(l.entries), isGone)
		l.records = slices.DeleteFunc(slices.Clone(l.records), isGone)
	}
}

// live reports whether all the nodes are live. If not, the line has changed and
// the caller looks at it again.
func (l *line) live(ctx context.Context, nodes ...*node) (bool, error) {
	if err := l.load(ctx, nodes...); err != nil {
		return false, err
	}
	for _, n := range nodes {
		if n.foreign() {
			continue
		}
		if n.contents == nil {
			return false, nil
		}
		expired, err := l.passed(ctx, n.contents, n.end())
		if err != nil {
			return false, err
		}
		if expired {
			return false, l.purge(ctx)
		}
	}
	return true, nil
}

// purge deletes all that has expired, so that a crowd of dead waiters goes at once.
func (l *line) purge(ctx context.Context) error {
	if err := l.loadAll(ctx); err != nil {
		return err
	}
	var expired []*node
	for _, n := range slices.Concat(l.entries, l.records) {
		if n.foreign() {
			continue
		}
		passed, err := l.passed(ctx, n.contents, n.end())
		if err != nil {
			return err
		}
		if passed {
			expired = append(expired, n)
		}
	}
	for page := range slices.Chunk(expired, pageSize) {
		ops := make([]any, len(page))
		for i, n := range page {
			ops[i] = n.remove()
		}
		if _, err := l.commit(ctx, ops...); err != nil {
			return err
		}
		l.drop(page)
	}
	return nil
}

// first returns the first live entry that matches, or nil.
func (l *line) first(ctx context.Context, match func(*node) bool) (*node, error) {
	for {
		i := slices.IndexFunc(l.entries, match)
		if i < 0 {
			return nil, nil
		}
		n := l.entries[i]
		if live, err := l.live(ctx, n); live || err != nil {
			return n, err
		}
	}
}

func withKey(key string) func(*node) bool { return func(n *node) bool { return n.key == key } }

// own returns the caller's entry, or nil if that is gone or released. Only a fresh
// listing can show that it is gone: another process may have made it, or a request
// that is still under way.
func (l *line) own(ctx context.Context, key string) (*node, error) {
	n, err := l.first(ctx, withKey(key))
	switch {
	case err != nil:
		return nil, err
	case n != nil && !n.Released:
		return n, nil
	case l.fresh:
		return nil, nil
	}
	if _, err := l.tick(ctx); err != nil {
		return nil, err
	}
	return nil, errReadAgain
}

// ahead returns the entries before n. That is all of them if n is nil, for a
// caller that has yet to join, or if n has dropped out.
func (l *line) ahead(n *node) []*node {
	if i := slices.Index(l.entries, n); i >= 0 {
		return l.entries[:i]
	}
	return l.entries
}

func kindOf(n **node) queue.Kind { return (*n).Kind }

// blockers returns nothing if own holds.
func (l *line) blockers(own *node) []*node { return queue.Blockers(l.ahead(own), kindOf, own.Kind) }

// standing says where own stands, or would stand with the given kind if it is nil.
func (l *line) standing(ctx context.Context, own *node, k queue.Kind) (driver.Answer, error) {
	for {
		if own != nil && !slices.Contains(l.entries, own) {
			return driver.Answer{}, errReadAgain
		}
		if l.behind && !own.Revoked {
			return driver.Answer{Standing: driver.Waiting}, nil
		}
		blocking := queue.Blockers(l.ahead(own), kindOf, k)
		if len(blocking) == 0 {
			return holding(own), nil
		}
		head := l.entries[0]
		live, err := l.live(ctx, slices.Compact(append([]*node{head}, blocking...))...)
		switch {
		case err != nil:
			return driver.Answer{}, err
		case live && head.foreign():
			return driver.Answer{Standing: driver.Waiting, Foreign: true}, nil
		case live:
			return driver.Answer{Standing: driver.Waiting, Holder: new(head.describe(l.stamp.Load().earliest(), true))}, nil
		}
	}
}

func holding(own *node) driver.Answer {
	switch {
	case own == nil:
		return driver.Answer{Standing: driver.Holding}
	case own.Revoked:
		return driver.Answer{Standing: driver.Revoked}
	default:
		return driver.Answer{Standing: driver.Holding, Token: own.stat.Czxid}
	}
}

func (n *node) describe(now int64, holds bool) driver.Entry {
	e := driver.Entry{
		Mode: n.Mode, Limit: n.Limit, Owner: driver.Owner(n.Owner),
		Age: milliseconds(max(now-n.stat.Ctime, 0)), Left: milliseconds(max(n.end()-now, 0)),
		Waited: n.Waited, Revoked: n.Revoked, Released: n.Released,
	}
	if holds {
		e.Token = n.stat.Czxid
	}
	return e
}

// removeNameIfEmpty returns the operation that deletes the name's node, if that
// will be empty with so many children fewer. Another program's node stays, as
// its owner counts on finding it.
func (l *line) removeNameIfEmpty(ctx context.Context, leaving int) ([]any, error) {
	if !l.exists || len(l.entries)+len(l.records)+l.bystanders > leaving {
		return nil, nil
	}
	ours, err := call(ctx, l.Store, func() (bool, error) {
		data, _, err := l.conn.Get(l.path)
		return string(data) == nameData, err
	})
	if err != nil || !ours {
		return nil, err
	}
	return []any{removeAnyVersion(l.path)}, nil
}
