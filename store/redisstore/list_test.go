//go:build unix

package redisstore

import (
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
)

func wantListed(t *testing.T, s *Store, prefix string, want ...string) {
	t.Helper()
	var got []string
	err := s.List(patient(t), prefix, func(snapshot driver.Snapshot) bool {
		got = append(got, snapshot.Name)
		return true
	})
	slices.Sort(got)
	if want := slices.Sorted(slices.Values(want)); err != nil || !slices.Equal(got, want) {
		t.Fatalf("List(%q) = %q, %v; want %q", prefix, got, err, want)
	}
}

func TestListTakesPrefixesLiterally(t *testing.T) {
	server := testserver.StartRedis(t)
	s := openStore(t, server.URL()+"?prefix=[p]*")
	for _, name := range []string{"a*1", "a?1", "a[b]1", `a\1`, "ab1", "xa*1", "queue:a"} {
		join(t, s, as(driver.Shared, 0, try(name)), driver.Holding)
	}
	join(t, openStore(t, server.URL()+"?prefix=p"), try("a*2"), driver.Holding)
	for _, prefix := range []string{"a*", "a?", "a[b]", `a\`} {
		wantListed(t, s, prefix, prefix+"1")
	}
	wantListed(t, s, "queue:", "queue:a")
}

func TestListReadsManyNamesInSmallSteps(t *testing.T) {
	const names = 100_000
	server := testserver.StartRedis(t)
	s, raw := openStore(t, server.URL()), rawClient(t, server.Addr)
	join(t, s, try("0"), driver.Holding)
	run(t, raw, "eval", "for i = 1, ARGV[1] - 1 do redis.call('COPY', 'holdfast:0', 'holdfast:' .. i) end return 1", 0, names)
	commandCounts(t, raw)

	listed := 0
	err := s.List(patient(t), "", func(snapshot driver.Snapshot) bool {
		listed += len(snapshot.Holders)
		return true
	})
	counts := commandCounts(t, raw)
	if err != nil || listed != names || counts["evalsha"] < names/inspectCount || counts["scan"] < names/scanCount/2 {
		t.Fatalf("listed %d names with %v: %v", listed, counts, err)
	}
}

func wantUnreadable(t *testing.T, s driver.Store, what any) {
	t.Helper()
	listed := map[string]driver.Snapshot{}
	err := s.List(patient(t), "", func(snapshot driver.Snapshot) bool {
		listed[snapshot.Name] = snapshot
		return true
	})
	if bad := listed["bad"].Foreign; err != nil || len(listed["good"].Holders) != 1 || bad == nil || !strings.Contains(bad.Kind, "unreadable") {
		t.Errorf("after %q, List = %+v, %v", what, listed, err)
	}
}

func TestListReportsAnUnreadableNameAndGoesOn(t *testing.T) {
	server := testserver.StartRedis(t)
	s, raw := openStore(t, server.URL()), rawClient(t, server.Addr)
	join(t, s, try("good"), driver.Holding)
	const lock, queue, record = "holdfast:bad", "holdfast:\x1fqueue:bad", "holdfast:\x1frecord:bad"
	for _, command := range [][]any{
		{"set", lock, "9999999999:holdfast:"},
		{"set", lock, "9999999999:holdfast:1"},
		{"set", lock, "9999999999:holdfast:1:plain A 1"},
		{"set", lock, "9999999999:holdfast:7:new"},
		{"zadd", queue, 0, "junk", 0, "a"},
		{"zadd", queue, 0, "@1", 0, "w"},
		{"lpush", queue, "junk"},
		{"set", record, ""},
		{"set", record, "1 A 1 1 99999999999999999 started 0 junk"},
		{"hset", record, "a", "b"},
	} {
		run(t, raw, command...)
		wantUnreadable(t, s, command)
		run(t, raw, "del", command[1])
	}

	join(t, s, try("bad"), driver.Holding)
	run(t, raw, "acl", "setuser", "narrow", "on", ">word", "+@all", "~holdfast:*good", "~holdfast:*tokens", "~holdfast:*probe*")
	wantUnreadable(t, openStore(t, "redis://narrow:word@"+server.Addr), "a name without rights")
}

func TestQuorumListReportsAnUnreadableNameAndGoesOn(t *testing.T) {
	servers := []*testserver.Redis{testserver.StartRedis(t), testserver.StartRedis(t), testserver.StartRedis(t)}
	q := must(openQuorum(patient(t), "redis+quorum://"+servers[0].Addr+","+servers[1].Addr+","+servers[2].Addr))(t)
	defer q.Close()
	awaitGrant(t, q, try("good"))
	for _, value := range []string{"", "1 torn", "2 new", "1 A 1 0 1 99999999999999 0 junk\n"} {
		for _, server := range servers[:2] {
			run(t, rawClient(t, server.Addr), "set", "holdfast:bad", "9999999999:holdfast-quorum:"+value)
		}
		wantUnreadable(t, q, value)
	}
}
