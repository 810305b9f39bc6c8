//go:build unix

package zkstore

import (
	"testing"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/drivertest"
	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
	"github.com/holdfast-lock/holdfast/store/internal/storetest"
)

func TestConformanceOnOneServer(t *testing.T) { conform(t, shared(t)) }

func TestConformanceOnThreeServers(t *testing.T) { conform(t, testserver.StartZooKeeper(t, 3)) }

func conform(t *testing.T, servers *testserver.ZooKeeper) {
	const sweepEvery = 8 * time.Second
	conn := connect(t, servers.Addrs()...)
	drivertest.Run(t, drivertest.Harness{
		IdleBound: idleNodes, IdleWithin: 2 * sweepEvery,
		NewSpace: func(*testing.T) drivertest.Space {
			root := newRoot()
			open := func(t *testing.T, url string) driver.Store { return openSweeping(t, url, sweepEvery) }
			return storetest.Space(urlOf(root, servers.Addrs()...), open, func(t *testing.T) int { return must(countNodes(conn, root))(t) })
		},
	})
}
