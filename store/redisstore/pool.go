package redisstore

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/redis/go-redis/v9"
)

var errPoolFull = errors.New("no free connection in its pool")

// blamePool returns errPoolFull with err if a call ran out of time while other work
// had all of a client's connections, and otherwise err. ownCalls counts the store's
// calls that are under way on the client.
func blamePool(client *redis.Client, ownCalls func() int, err error) error {
	if !errors.Is(err, context.DeadlineExceeded) || errors.As(err, new(*net.OpError)) {
		return err
	}
	size := client.Options().PoolSize
	// A call that is not waiting for a connection has one, and then the server is at
	// fault. So it seems too for the instant in which a call that waited returns.
	for range 10 {
		stats := client.PoolStats()
		if int(stats.TotalConns-stats.IdleConns) < size {
			break
		}
		if ownCalls() <= int(stats.PendingRequests) {
			return fmt.Errorf("%w: %w", errPoolFull, err)
		}
		time.Sleep(2 * time.Millisecond)
	}
	return err
}

// explainPool returns nil unless the pool of the user's client is at fault. The
// store's own pool fills only when the server does not answer.
func (s *Store) explainPool(err error) error {
	switch {
	case s.ownsClient:
		return nil
	case errors.Is(err, redis.ErrPoolTimeout), errors.Is(err, redis.ErrPoolExhausted):
		err = fmt.Errorf("%w: %w", errPoolFull, err)
	case !errors.Is(err, errPoolFull):
		return nil
	}
	return fmt.Errorf("the go-redis client for %s has %w; give Holdfast a client of its own, or raise PoolSize and MaxActiveConns", s.location, err)
}
