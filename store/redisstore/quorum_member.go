package redisstore

import (
	"context"
	_ "embed"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-lock/holdfast/driver"
)

//go:embed quorum.lua
var quorumSource string

var quorumScript = newScript(quorumSource)

// A quorumMember is one server of a quorum. Its store lends the connection, the
// key layout and the wording of errors; the locks are those of quorum.lua.
type quorumMember struct {
	store   *Store
	lanes   [2]chan struct{} // with an element for each call under way
	lagging atomic.Bool      // a round has given up waiting for it
}

// silence says why the member has not answered.
func (m *quorumMember) silence() error {
	calls := func() int { return len(m.lanes[commonLane]) + len(m.lanes[releaseLane]) }
	if err := m.store.explainPool(blamePool(m.store.batcher.server, calls, context.DeadlineExceeded)); err != nil {
		return err
	}
	return fmt.Errorf("the Redis server at %s did not answer in time", m.store.location)
}

// A view is what one member has under a name.
type view struct {
	state  string
	mine   bool // the entry has the id that was asked about
	ticket int64
	token  int64
	age    time.Duration
	left   time.Duration
	keep   time.Duration
	owner  string // as stored; for a foreign key, its type
}

func (v view) claimed() bool { return v.state == "claimed" }

// blocks is false for a claim, which may yet come to nothing.
func (v view) blocks() bool { return v.state != "free" && !v.claimed() }

func (v view) held() bool     { return v.mine && v.state == "held" }
func (v view) revoked() bool  { return v.mine && v.state == "revoked" }
func (v view) released() bool { return v.mine && v.state == "released" }

func (v view) holder() *driver.Entry {
	if v.token == 0 {
		return nil
	}
	return &driver.Entry{
		Mode: driver.Exclusive, Owner: parseOwner(v.owner), Token: v.token, Age: v.age, Left: v.left,
		Revoked: v.state == "revoked", Released: v.state == "released",
	}
}

func (v view) foreign() *driver.Foreign {
	switch v.state {
	case "foreign":
		return &driver.Foreign{Kind: "Redis " + v.owner, Left: v.left}
	case "unreadable":
		return &driver.Foreign{Kind: unreadableLock}
	}
	return nil
}

// storedOwner is the form that parseOwner reads.
func storedOwner(o driver.Owner) string {
	return fmt.Sprintf("%d %d %s%s", o.PID, len(o.Host), o.Host, o.Text)
}

// do runs one of the script's verbs on a name.
func (m *quorumMember) do(ctx context.Context, name string, args ...any) (view, error) {
	views, err := m.doAll(ctx, []string{name}, args...)
	if err != nil {
		return view{}, err
	}
	return views[0], nil
}

func (m *quorumMember) doAll(ctx context.Context, names []string, args ...any) ([]view, error) {
	s := m.store
	if s.life.Err() != nil {
		return nil, errClosed
	}
	run := func(command string, script any) (any, error) {
		words := []any{command, script, 1 + len(names), s.keys.side + tokensKind}
		for _, name := range names {
			words = append(words, s.keys.prefix+name)
		}
		cmd := singleShot{redis.NewCmd(ctx, append(words, args...)...)}
		_ = s.client.Process(ctx, cmd) // the error is kept in cmd
		return cmd.Result()
	}
	reply, err := run("evalsha", quorumScript.digest)
	if hasCode(err, "NOSCRIPT") {
		reply, err = run("eval", quorumScript.source)
	}
	if err == nil && len(fieldsOf(reply)) != len(names) {
		err = errBadReply
	}
	if err != nil {
		return nil, s.explain(err)
	}
	views := make([]view, len(names))
	for i := range views {
		f := fieldsOf(reply).list(i)
		views[i] = view{
			state: f.text(0), mine: f.number(1) == 1, ticket: f.number(2), token: f.number(3),
			age: f.duration(4, time.Millisecond), left: f.duration(5, time.Millisecond),
			keep: f.duration(6, time.Millisecond), owner: f.text(7),
		}
	}
	return views, nil
}

// askAll runs one verb on every member.
func (q *Quorum) askAll(ctx context.Context, decided func(votes[view]) bool, name string, args ...any) votes[view] {
	return round(ctx, q.members, commonLane, decided, func(ctx context.Context, _ int, m *quorumMember) (view, error) {
		return m.do(ctx, name, args...)
	})
}

// followUp runs a verb on the members that answered an earlier round, and for
// whose view args returns one.
func (q *Quorum) followUp(ctx context.Context, earlier votes[view], decided func(votes[view]) bool, name string, args func(view) []any) votes[view] {
	if earlier.count(func(v view) bool { return args(v) != nil }) == 0 {
		return nil
	}
	return round(ctx, q.members, commonLane, decided, func(ctx context.Context, i int, m *quorumMember) (view, error) {
		if earlier[i].err != nil || args(earlier[i].value) == nil {
			return view{}, errNotAsked
		}
		return m.do(ctx, name, args(earlier[i].value)...)
	})
}

// regardless is for a round whose votes decide nothing.
func regardless(votes[view]) bool { return true }
