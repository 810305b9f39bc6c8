package redisstore

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/store/internal/storeurl"
)

const quorumScheme = "redis+quorum"

func init() {
	driver.Register(quorumScheme, func(ctx context.Context, url string) (driver.Store, error) {
		q, err := openQuorum(ctx, url)
		if err != nil {
			return nil, err
		}
		return q, nil
	})
}

// A Quorum is a [driver.Store] on three or more independent Redis servers, in the
// manner of Redlock: a lease is held while a majority of them says so. It has
// exclusive locks only, no run-once, and serves waiters in no order. Its URLs look
// like redis+quorum://h1,h2,h3/0.
type Quorum struct {
	members []*quorumMember
	waiters quorumWaiters
}

var _ driver.Store = (*Quorum)(nil)

// NewQuorum returns a store over one client for each server, and never closes
// them. It checks, within ctx, that a majority answers and that no server is given
// twice. The options that apply are [WithPrefix] and [WithRestartWait].
func NewQuorum(ctx context.Context, clients []*redis.Client, opts ...Option) (*Quorum, error) {
	if slices.Contains(clients, nil) {
		return nil, driver.Invalidf("one of the quorum's clients is nil")
	}
	return newQuorum(ctx, len(clients), func(i int) (*Store, error) { return New(clients[i], opts...) })
}

func openQuorum(ctx context.Context, raw string) (*Quorum, error) {
	u, err := storeurl.Parse(raw)
	if err != nil {
		return nil, err
	}
	if len(u.Hosts) == 0 {
		return nil, tooFewServers(0)
	}
	addrs, err := u.Addrs(redisPort)
	if err != nil {
		return nil, err
	}
	member := target{scheme: "redis", config: defaultConfig}
	if member.options, err = clientOptions(u); err != nil {
		return nil, err
	}
	if member.options.DB, err = parseDatabase(u.Path); err != nil {
		return nil, err
	}
	member.config.prefix = u.Params.String("prefix", defaultConfig.prefix)
	member.config.restartWait = u.Params.Duration("restart_wait", 0)
	if err := u.Params.Err(); err != nil {
		return nil, err
	}
	return newQuorum(ctx, len(addrs), func(i int) (*Store, error) {
		t := member
		t.location, t.options.Addrs = addrs[i], addrs[i:i+1]
		return t.connect()
	})
}

func tooFewServers(n int) error {
	return driver.Invalidf("a quorum needs three or more independent servers and this one has %d: write it like %s://h1,h2,h3, or use redis:// for one server",
		n, quorumScheme)
}

func newQuorum(ctx context.Context, size int, connect func(i int) (*Store, error)) (_ *Quorum, err error) {
	if size < 3 {
		return nil, tooFewServers(size)
	}
	q := new(Quorum)
	defer func() {
		if err != nil {
			_ = q.Close()
		}
	}()
	byAddr := map[string]string{}
	for i := range size {
		s, err := connect(i)
		if err != nil {
			return nil, err
		}
		q.members = append(q.members, &quorumMember{store: s, lanes: newLanes()})
		if s.config.legacy || s.config.replicas > 0 {
			return nil, driver.Invalidf("a quorum neither takes over legacy locks nor waits for replicas: remove that option")
		}
		// Every Sentinel client has the same address, so only its server can tell.
		if addr := s.location; addr != "FailoverClient" {
			if err := noteServer(byAddr, addr, s); err != nil {
				return nil, err
			}
		}
	}
	if err := q.probe(ctx); err != nil {
		return nil, err
	}
	return q, nil
}

// probe compares the servers that answer and show their run_id. The rest are
// left to findTwins.
func (q *Quorum) probe(ctx context.Context) error {
	runIDs := round(ctx, q.members, commonLane, votes[string].majorityAnswered, func(ctx context.Context, _ int, m *quorumMember) (string, error) {
		if err := m.store.probe(ctx); err != nil {
			return "", err
		}
		info, _ := m.store.client.Info(ctx, "server").Result() // the user may lack the right
		_, runID, _ := strings.Cut(info, "run_id:")
		runID, _, _ = strings.Cut(runID, "\r")
		return runID, nil
	})
	byRunID := map[string]string{}
	for _, v := range runIDs {
		if err := noteServer(byRunID, v.value, v.member.store); err != nil {
			return err
		}
	}
	if !runIDs.majorityAnswered() {
		return runIDs.failure()
	}
	return nil
}

// noteServer refuses an identity that it has seen before, unless that is unknown.
func noteServer(seen map[string]string, identity string, s *Store) error {
	if first, twice := seen[identity]; twice && identity != "" {
		return listedTwice(first, s.location)
	}
	seen[identity] = s.location
	return nil
}

func listedTwice(first, second string) error {
	return driver.Invalidf("the quorum lists one server twice, as %s and as %s: list independent servers, each once", first, second)
}

// Abilities implements [driver.Store]. Members see waiters in different orders,
// and a run-once record could be on too few of them to tell whether it counts.
func (q *Quorum) Abilities() driver.Abilities {
	return driver.Abilities{NoOrder: true, NoShared: true, NoCounted: true, NoOnce: true, Slack: 100 * time.Millisecond}
}

// Close implements [driver.Store].
func (q *Quorum) Close() error {
	var errs []error
	for _, m := range q.members {
		errs = append(errs, m.store.Close())
	}
	return errors.Join(errs...)
}
