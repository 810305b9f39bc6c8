//go:build unix

package quorum

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
)

func init() { logging.Disable() }

// OverClients is redisstore.NewQuorum.
var OverClients func(ctx context.Context, clients []*redis.Client, prefix string, replicas int) (driver.Store, error)

// Inner finds the store inside a redisstore.Quorum.
func (q *Store) Inner() *Store { return q }

func inner(store driver.Store, err error) (*Store, error) {
	if err != nil {
		return nil, err
	}
	return store.(interface{ Inner() *Store }).Inner(), nil
}

func openQuorum(ctx context.Context, url string) (*Store, error) {
	return inner(driver.Lookup(Scheme)(ctx, url))
}

// longTTL outlasts every test, so that no expiry or renewal can hide a fault.
const longTTL = 10 * time.Minute

// patient returns a context for what should happen at once.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), testserver.Patience)
	t.Cleanup(cancel)
	return ctx
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// rawClient is another program's connection.
func rawClient(t *testing.T, addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr, ReadTimeout: testserver.Patience})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func run(t *testing.T, client redis.UniversalClient, args ...any) any {
	t.Helper()
	return must(client.Do(patient(t), args...).Result())(t)
}

func try(name string) driver.JoinRequest {
	return driver.JoinRequest{Ref: driver.Ref{Name: name, ID: rand.Text()}, Mode: driver.Exclusive, TTL: longTTL}
}

func waitFor(name string) driver.JoinRequest {
	req := try(name)
	req.Wait = true
	return req
}

// An entry is what a test has joined.
type entry struct {
	driver.Ref
	driver.Answer
}

func wantStanding(t *testing.T, call string, got driver.Standing, err error, want driver.Standing) {
	t.Helper()
	if err != nil || got != want {
		t.Fatalf("%s = %v, %v; want %v", call, got, err, want)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	testserver.Await(t, what, func() error {
		if !done() {
			return fmt.Errorf("it has not happened")
		}
		return nil
	})
}
