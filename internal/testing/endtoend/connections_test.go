//go:build unix

package endtoend

import (
	"sync"
	"testing"

	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
)

func TestMoreCommandsWaitThanTheServerHasConnections(t *testing.T) {
	const commands = 48
	program := testserver.BuildHoldfast(t)
	for name, start := range map[string]func(*testing.T) string{
		"mysql":     func(t *testing.T) string { return testserver.StartMySQL(t, "--max-connections=30").URL() },
		"postgres":  func(t *testing.T) string { return testserver.StartPostgres(t, "-c", "max_connections=30").URL() },
		"zookeeper": func(t *testing.T) string { return testserver.StartZooKeeper(t, 1, "maxClientCnxns=30").URL() },
	} {
		t.Run(name, func(t *testing.T) {
			url := start(t)
			client := open(t, url)
			holder, err := client.Acquire(t.Context(), "a")
			check(t, err)
			var crowd sync.WaitGroup
			defer crowd.Wait()
			for range commands {
				crowd.Go(func() {
					if output, code := run(t, program, url, "run", "a", "true"); code != 0 {
						t.Errorf("exit code %d: %s", code, output)
					}
				})
			}
			defer func() { check(t, holder.Release(t.Context())) }()
			awaitWaiters(t, client, "a", commands)
			testserver.Await(t, "a connection for another program", func() error { return open(t, url).Ping(t.Context()) })
		})
	}
}
