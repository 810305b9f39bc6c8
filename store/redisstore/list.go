package redisstore

import (
	"context"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-lock/holdfast/driver"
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
	nodes, err := page(ctx, s, s.primaries)
	if err != nil {
		return s.explain(err)
	}
	// A side key has more between the two prefixes.
	pattern := globEscaper.Replace(s.keys.prefix) + "*" + globEscaper.Replace(prefix) + "*"
	seen := map[string]bool{}
	for _, node := range nodes {
		for cursor, more := uint64(0), true; more; more = cursor != 0 {
			scan, err := page(ctx, s, func(ctx context.Context) (*redis.ScanCmd, error) {
				cmd := node.Scan(ctx, cursor, pattern, scanCount)
				return cmd, cmd.Err()
			})
			if err != nil {
				return s.explain(err)
			}
			var keys, names []string
			keys, cursor = scan.Val()
			for _, key := range keys {
				if name := s.keys.nameOf(key); driver.IsName(name) && strings.HasPrefix(name, prefix) && !seen[name] {
					seen[name], names = true, append(names, name)
				}
			}
			if stopped, err := s.visitAll(ctx, names, visit); stopped || err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) visitAll(ctx context.Context, names []string, visit func(driver.Snapshot) bool) (stopped bool, err error) {
	for names := range slices.Chunk(names, inspectCount) {
		snapshots, err := page(ctx, s, func(ctx context.Context) ([]driver.Snapshot, error) { return s.inspectAll(ctx, names) })
		if err != nil {
			return false, s.explain(err)
		}
		for _, snapshot := range snapshots {
			if !snapshot.Idle() && !visit(snapshot) {
				return true, nil
			}
		}
	}
	return false, nil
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

// page makes one of the requests of a long job.
func page[T any](ctx context.Context, s *Store, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, driver.PageTimeout)
	defer cancel()
	return interruptibly(ctx, s, func() (T, error) { return call(ctx) })
}
