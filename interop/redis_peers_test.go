//go:build unix

package interop

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"

	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
)

// A redisPeer is another library's lock on one name. Neither call waits for it.
type redisPeer interface {
	take() (taken bool)
	release() (wasHeld bool)
}

// A scriptPeer is a script that takes a host, a port and a name as arguments,
// reads lines that say take or release, and answers each with yes or no.
type scriptPeer struct {
	t       *testing.T
	input   *bufio.Writer
	answers *bufio.Scanner
}

func scriptPeerOf(program string, args ...string) func(*testing.T, []string, string) redisPeer {
	return func(t *testing.T, addrs []string, name string) redisPeer {
		host, port, _ := net.SplitHostPort(addrs[0])
		cmd := exec.Command(testserver.Program(t, program), args...)
		cmd.Args, cmd.Stderr = append(cmd.Args, host, port, name), os.Stderr
		input, inputErr := cmd.StdinPipe()
		output, outputErr := cmd.StdoutPipe()
		if err := errors.Join(inputErr, outputErr, cmd.Start()); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			_ = cmd.Process.Kill()
			_ = cmd.Wait()
		})
		return &scriptPeer{t, bufio.NewWriter(input), bufio.NewScanner(output)}
	}
}

func (p *scriptPeer) take() bool    { return p.ask("take") }
func (p *scriptPeer) release() bool { return p.ask("release") }

func (p *scriptPeer) ask(request string) bool {
	p.t.Helper()
	fmt.Fprintln(p.input, request)
	err := p.input.Flush()
	p.answers.Scan()
	answer := p.answers.Text()
	if err != nil || (answer != "yes" && answer != "no") {
		p.t.Fatalf("the peer answered %s with %q, %v", request, answer, err)
	}
	return answer == "yes"
}

type redsyncPeer struct {
	t     *testing.T
	mutex *redsync.Mutex
}

func newRedsyncPeer(t *testing.T, addrs []string, name string) redisPeer {
	var pools []redsyncredis.Pool
	for _, addr := range addrs {
		pools = append(pools, goredis.NewPool(connectRedis(t, addr)))
	}
	return redsyncPeer{t, redsync.New(pools...).NewMutex(name, redsync.WithExpiry(10*time.Minute))}
}

// take treats every failure as busy, since redsync's errors depend on what each
// server said. A peer that could never lock fails the tests' next step.
func (p redsyncPeer) take() bool { return p.mutex.TryLockContext(p.t.Context()) == nil }

func (p redsyncPeer) release() bool {
	wasHeld, _ := p.mutex.UnlockContext(p.t.Context())
	return wasHeld
}

func connectRedis(t *testing.T, addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr, ReadTimeout: testserver.Patience, MaxRetries: -1, DialerRetries: 1})
	t.Cleanup(func() { _ = client.Close() })
	return client
}
