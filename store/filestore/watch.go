package filestore

import (
	"context"
	"slices"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/queue"
)

// How often the first waiters read the state without being woken. With a pipe
// that matters only when a process dies between an edit and its notice.
const (
	pollWithPipe    = time.Second
	pollWithoutPipe = 20 * time.Millisecond
)

// Watch implements [driver.Store].
func (s *Store) Watch(ctx context.Context, ref driver.Ref) (driver.Answer, error) {
	notified, reachable := s.notifier.listen(ref.ID)
	defer s.notifier.forget(ref.ID)
	poll := pollWithoutPipe
	if reachable {
		poll = pollWithPipe
	}
	for {
		seen, err := s.poll(ctx, ref)
		if err != nil || seen.Standing != driver.Waiting {
			return seen.Answer, err
		}
		// The back of a long queue polls less, so that its length costs little.
		if err := s.life.Sleep(ctx, min(poll*time.Duration(1+seen.place/16), seen.untilExpiry), notified); err != nil {
			return driver.Answer{}, err
		}
	}
}

// A position is where an entry stands, and how soon any in its queue runs out.
type position struct {
	driver.Answer
	place       int
	untilExpiry time.Duration
}

// poll takes the file's lock only if something in the state has expired.
func (s *Store) poll(ctx context.Context, ref driver.Ref) (position, error) {
	look := func(st *state) position {
		answer := st.queue.Poll(ref.ID, st.now())
		place := slices.IndexFunc(st.queue.Entries, func(e queue.Entry) bool { return e.ID == ref.ID })
		return position{answer, place, st.queue.NextExpiry().Sub(st.now())}
	}
	st, err := s.peek(ctx, s.dir.statePath(ref.Name))
	if err != nil {
		return position{}, explain(err)
	}
	if seen := look(st); !st.queue.Changed() {
		return seen, nil
	}
	return submit(ctx, s, ref.Name, waiting, look)
}

// takePipes removes and returns the pipes of the entries that no longer wait.
// With all it also returns the others, whose timers are set for too late.
func (st *state) takePipes(all bool) map[string]string {
	wake := st.pipes
	st.pipes = make(map[string]string, len(wake))
	for i := range st.queue.Entries {
		e := &st.queue.Entries[i]
		if pipe, known := wake[e.ID]; known && e.Token == 0 {
			st.pipes[e.ID] = pipe
			if !all {
				delete(wake, e.ID)
			}
		}
	}
	return wake
}
