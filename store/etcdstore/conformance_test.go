//go:build unix

package etcdstore

import (
	"regexp"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/drivertest"
	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
	"github.com/holdfast-lock/holdfast/store/internal/storetest"
)

// These two are not parallel. A renewal is three requests in a row, and on a busy
// machine a short lease runs out while the other tests start their servers.

func TestConformanceOnOneMember(t *testing.T) {
	drivertest.Run(t, harness(t, shared(t)))
}

func TestConformanceOnThreeMembers(t *testing.T) {
	part := regexp.MustCompile(`/(Waiters|Readers|SemaphoreAdmits|Writers|Tokens|Break|FirstWaiter|OneCaller|Lost|AnotherClientCompletes)`)
	h := harness(t, testserver.StartEtcd(t, 3))
	newSpace := h.NewSpace
	h.NewSpace = func(t *testing.T) drivertest.Space {
		if !part.MatchString(t.Name()) {
			t.Skip("runs on one member only")
		}
		return newSpace(t)
	}
	drivertest.Run(t, h)
}

func harness(t *testing.T, cluster *testserver.Etcd) drivertest.Harness {
	raw := rawClient(t, cluster.Addrs()...)
	return drivertest.Harness{NewSpace: func(*testing.T) drivertest.Space {
		prefix := newPrefix()
		open := func(t *testing.T, url string) driver.Store { return openStore(t, url) }
		return storetest.Space(urlOf(prefix, cluster.Addrs()...), open, func(t *testing.T) int {
			return int(must(raw.Get(within(t, patience), prefix, clientv3.WithPrefix(), clientv3.WithCountOnly()))(t).Count)
		})
	}}
}
