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
		st, answer, err := s.poll(ctx, ref)
		if err != nil || answer.Standing != driver.Waiting {
			return answer, err
		}
		// The back of a long queue polls less, so that its length costs little.
		place := slices.IndexFunc(st.queue.Entries, func(e queue.Entry) bool { return e.ID == ref.ID })
		pause := min(poll*time.Duration(1+place/16), st.queue.NextExpiry().Sub(st.now()))
		select {
		case <-notified:
		case <-time.After(pause):
		case <-ctx.Done():
			return driver.Answer{}, ctx.Err()
		case <-s.life.Done():
			return driver.Answer{}, errClosed
		}
	}
}

// poll takes the file's lock only if something in the state has expired.
func (s *Store) poll(ctx context.Context, ref driver.Ref) (*state, driver.Answer, error) {
	st, err := s.peek(ctx, s.dir.statePath(ref.Name))
	if err != nil {
		return nil, driver.Answer{}, explain(err)
	}
	answer := st.queue.Poll(ref.ID, st.now())
	if st.queue.Changed() {
		err = s.update(ctx, ref.Name, editing, func(locked *state) {
			st, answer = locked, locked.queue.Poll(ref.ID, locked.now())
		})
	}
	return st, answer, err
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
