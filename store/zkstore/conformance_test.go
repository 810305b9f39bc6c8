//go:build unix

package zkstore

import (
	"testing"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/drivertest"
	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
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
			return drivertest.Space{
				Open: func(t *testing.T) driver.Store { return openSweeping(t, urlOf(root, servers.Addrs()...), sweepEvery) },
				Size: func(t *testing.T) int { return must(countNodes(conn, root))(t) },
			}
		},
	})
}
