//go:build unix

package cli

import (
	"context"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/app/watchdog"
)

// reopenPause is between two tries to open a store that is down.
const reopenPause = 400 * time.Millisecond

// await opens the store and acquires the lock, both within -w, and says what it waits
// for. The client is nil only if the store did not open.
func (a *app) await(ctx context.Context, f *lockFlags, name string, opts []holdfast.Option) (*holdfast.Client, *holdfast.Lease, error) {
	waitEnds := time.Now().Add(time.Duration(f.wait))
	talkative := !f.quiet && term.IsTerminal(int(os.Stderr.Fd()))
	var outageTold sync.Once
	var over atomic.Bool
	defer over.Store(true)
	// ridesOut also tells of the first outage.
	ridesOut := func(err error) bool {
		mayWait := time.Until(waitEnds) > 0 || (f.unlimited && driver.IsOverload(err))
		if over.Load() || driver.IsPermanent(err) || !mayWait {
			return false
		}
		if talkative {
			outageTold.Do(func() { say("waiting for the store: %v", err) })
		}
		return true
	}

	observer := holdfast.WithObserver(holdfast.Observer{StoreFailed: func(_ context.Context, e holdfast.StoreErrorEvent) { ridesOut(e.Err) }})
	client, err := a.open(ctx, observer)
	for errors.Is(err, holdfast.ErrUnavailable) && ctx.Err() == nil && ridesOut(err) {
		select {
		case <-time.After(min(reopenPause, time.Until(waitEnds))):
			client, err = a.open(ctx, observer)
		case <-ctx.Done():
		}
	}
	if err != nil {
		return nil, nil, err
	}

	if f.wait > 0 {
		opts = append(opts, holdfast.WithMaxWait(max(time.Until(waitEnds), 0)))
	}
	waited := false
	lease, err := client.Acquire(ctx, name, append(opts, holdfast.OnWait(func(busy *holdfast.BusyError) {
		waited = true
		if parent := parentHolding(ctx, client, busy); parent != nil {
			say("waiting for %q, which this command's own parent holds (%s): if the parent waits for this command, neither will end", busy.Name, parent.Owner)
		} else if talkative {
			say("waiting: %v", busy)
		}
	}))...)
	if busy, ok := errors.AsType[*holdfast.BusyError](err); ok && !waited {
		if parent := parentHolding(ctx, client, busy); parent != nil {
			say("%q is held by this command's own parent (%s), and locks are not re-entrant", busy.Name, parent.Owner)
		}
	}
	return client, lease, err
}

// parentHolding returns the holder under which this process runs, or nil. It knows one
// by its process id, since sudo drops the environment, or by the token in that.
func parentHolding(ctx context.Context, client *holdfast.Client, busy *holdfast.BusyError) *holdfast.Entry {
	if busy.Holder == nil {
		return nil
	}
	holders := []holdfast.Entry{*busy.Holder}
	if busy.Holder.Mode != holdfast.ModeExclusive {
		if status, err := client.Status(ctx, busy.Name); err == nil {
			holders = status.Holders
		}
	}
	host, _ := os.Hostname()
	ancestors, tokens := watchdog.Ancestors(), strings.Fields(os.Getenv("HOLDFAST_TOKENS"))
	for _, h := range holders {
		if !h.Released && ((h.Owner.Host == host && slices.Contains(ancestors, h.Owner.PID)) || slices.Contains(tokens, strconv.FormatInt(h.Token, 10))) {
			return &h
		}
	}
	return nil
}
