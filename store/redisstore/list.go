package redisstore

import (
	"context"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/store/internal/lifetime"
	"github.com/holdfast-lock/holdfast/store/internal/listing"
)

const (
	scanCount = 1000
	// inspectCount is how many names one script call reads.
	inspectCount = 100
)

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

// List implements [driver.Store]. It scans the whole database, and remembers the
// names that it has met because a name can have several keys.
func (s *Store) List(ctx context.Context, prefix string, visit func(driver.Snapshot) bool) error {
	nodes, err := listing.Page(ctx, s.primaries)
	if err != nil || len(nodes) == 0 {
		return s.explain(err)
	}
	// A side key has more between the two prefixes.
	pattern := globEscaper.Replace(s.keys.prefix) + "*" + globEscaper.Replace(prefix) + "*"
	var cursor uint64
	next := func(ctx context.Context) (names []string, more bool, _ error) {
		node, from := nodes[0], cursor
		scan, err := lifetime.Run(ctx, s.life, func() (*redis.ScanCmd, error) { return node.Scan(ctx, from, pattern, scanCount), nil })
		if err != nil {
			return nil, false, err
		}
		if names, cursor, err = scan.Result(); cursor == 0 {
			nodes = nodes[1:]
		}
		for i, key := range names {
			names[i] = s.keys.nameOf(key)
		}
		return names, len(nodes) > 0, err
	}
	inspect := func(ctx context.Context, names []string) ([]driver.Snapshot, error) {
		return lifetime.Run(ctx, s.life, func() ([]driver.Snapshot, error) { return s.inspectAll(ctx, names) })
	}
	return s.explain(listing.Source{Next: next, Inspect: inspect, PerCall: inspectCount}.List(ctx, prefix, visit))
}

func (s *Store) inspectAll(ctx context.Context, names []string) ([]driver.Snapshot, error) {
	batch := make([]*request, len(names))
	for i, name := range names {
		batch[i] = s.inspection(name)
	}
	s.send(ctx, batch)
	snapshots := make([]driver.Snapshot, len(names))
	for i, r := range batch {
		if s.cluster != nil && hasCode(r.err, "TRYAGAIN") {
			r.reply, r.err = s.cluster.do(ctx, s.inspection(names[i]))
		}
		switch kind := unreadableKind(r.err); {
		case kind != "": // one such name must not hide the rest
			snapshots[i] = driver.Snapshot{Name: names[i], Foreign: &driver.Foreign{Kind: kind}}
		case r.err != nil:
			return nil, r.err
		default:
			snapshots[i] = parseSnapshot(names[i], r.reply)
		}
	}
	return snapshots, nil
}
