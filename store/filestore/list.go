package filestore

import (
	"context"
	"fmt"
	"strings"

	"github.com/holdfast-lock/holdfast/driver"
)

// List implements [driver.Store]. A damaged file does not hide the other names:
// List reports it after visiting them.
func (s *Store) List(ctx context.Context, prefix string, visit func(driver.Snapshot) bool) error {
	shards, err := namesIn(s.dir.join(namesDir))
	if err != nil {
		return explain(err)
	}
	var damage []error
	for _, shard := range shards {
		if !isShard(shard) {
			continue
		}
		files, err := namesIn(s.dir.join(namesDir, shard))
		if err != nil {
			return explain(err)
		}
		for _, file := range files {
			if !isStateFile(file) {
				continue
			}
			snapshot, err := s.snapshotAt(ctx, s.dir.join(namesDir, shard, file))
			switch {
			case driver.IsRefusal(err):
				damage = append(damage, err)
			case err != nil:
				return explain(err)
			case !snapshot.Idle() && strings.HasPrefix(snapshot.Name, prefix) && !visit(snapshot):
				return nil
			}
		}
	}
	if err := s.usable(ctx); err != nil || len(damage) == 0 {
		return err
	}
	return fmt.Errorf("%w: %d of the state files; for one, %w", driver.ErrUnreadable, len(damage), damage[0])
}

func (s *Store) snapshotAt(ctx context.Context, path string) (driver.Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, driver.PageTimeout)
	defer cancel()
	st, err := s.peek(ctx, path)
	if err != nil {
		return driver.Snapshot{}, err
	}
	return st.queue.Snapshot(st.name, st.now()), nil
}
