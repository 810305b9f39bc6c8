package filestore

import (
	"bufio"
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/holdfast-lock/holdfast/internal/queue"
	"github.com/holdfast-lock/holdfast/store/internal/engine"
)

// A store that has waited has a named pipe, to which whoever grants one of its waiters
// writes that waiter's id. A notice is only a hint, so every failure leaves the waiter to poll.

// stopLine stops a pipe's reader. Closing the pipe does not interrupt a read on every system.
const stopLine = "."

func (s *Store) pipePath(name string) string { return s.dir.join(waitersDir, filepath.Base(name)) }

// listen is [engine.Config.Listen].
func (s *Store) listen(ctx context.Context, ready func(), notify func(string)) error {
	path := s.pipePath(s.pipe)
	pipe, err := s.dir.makePipe(path)
	if err != nil {
		return err
	}
	s.life.Go(func() {
		// Nobody can write to a pipe that was removed.
		for err := error(nil); err == nil && s.life.Sleep(ctx, time.Second, nil) == nil; {
			_, err = os.Lstat(path)
		}
		_, _ = pipe.WriteString("\n" + stopLine + "\n")
	})
	defer pipe.Close()
	defer func() { _ = os.Remove(path) }() // or else a sweep does
	ready()
	for lines := bufio.NewScanner(pipe); ctx.Err() == nil && lines.Scan() && lines.Text() != stopLine; {
		notify(engine.Digest(lines.Text()))
	}
	return ctx.Err()
}

// takePipes removes and returns the pipes of the entries that no longer wait, by their ids,
// and gives the own pipe to those that have just begun to. If a holder will now end before
// nextExpiry it also returns the others, whose timers are set for too late.
func (st *state) takePipes(own string, nextExpiry queue.Time) map[string]string {
	all := slices.ContainsFunc(st.queue.Entries, func(e queue.Entry) bool { return (e.Released || e.Revoked) && e.End() < nextExpiry })
	wake := st.pipes
	st.pipes = make(map[string]string, len(wake))
	for i := range st.queue.Entries {
		if e := &st.queue.Entries[i]; e.Token == 0 {
			if st.pipes[e.ID] = cmp.Or(wake[e.ID], own); !all {
				delete(wake, e.ID)
			}
		}
	}
	return wake
}
