package redisstore

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// quietLimit is how long the subscription may be silent before it is greeted,
	// and then before it is given up.
	quietLimit = 3 * time.Second
	// deniedPause is how long a user without the right to pub/sub waits to try again.
	deniedPause = 30 * time.Second
	// greeting is what an inbox sends itself to prove that pushes get through.
	greeting = "hello"
)

// An inbox is the store's one subscription, and the waiters that it serves. A
// message is "id joined token wake": a grant, or with a token of 0 a new time at
// which to read.
type inbox struct {
	store   *Store
	channel string

	mu      sync.Mutex
	waiters map[string]*waiter // by id
	opened  bool
	live    bool // pushes are getting through
}

func (in *inbox) init(s *Store) {
	in.store, in.waiters = s, map[string]*waiter{}
	in.channel = s.keys.prefix + "wake:" + rand.Text()[:16]
}

// spareWaiters are those whose join did not have to wait.
var spareWaiters = sync.Pool{New: func() any { return new(waiter) }}

func (in *inbox) register(id string) *waiter {
	w := spareWaiters.Get().(*waiter)
	*w = waiter{id: id}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.waiters[id] = w
	return w
}

func (in *inbox) lookup(id string) *waiter {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.waiters[id]
}

func (in *inbox) forget(id string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.waiters, id)
}

// open subscribes at the first wait. It needs in.mu.
func (in *inbox) open() {
	if !in.opened {
		in.opened = true
		in.store.spawn(in.stayConnected)
	}
}

func (in *inbox) stayConnected() {
	const shortest = 10 * time.Millisecond
	for pause := shortest; ; pause = min(2*pause, time.Second) {
		err := in.store.listen(in.store.life, in.channel, func(message string) bool {
			if message == greeting {
				pause = shortest
				in.setLive(true)
			} else {
				in.receive(message)
			}
			return true
		})
		in.setLive(false)
		if isDenied(err) {
			pause = deniedPause
		}
		if _, err := await(in.store.life, in.store, time.After(pause)); err != nil {
			return
		}
	}
}

// setLive has the waiters poll while pushes cannot come, and read once when they
// can again, for what they missed.
func (in *inbox) setLive(live bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.live == live {
		return
	}
	in.live = live
	for _, w := range in.waiters {
		if live {
			w.wakeIn(0)
		}
		w.notify()
	}
}

func (in *inbox) receive(message string) {
	parts := strings.SplitN(message, " ", 5)
	if len(parts) < 4 {
		return
	}
	token, _ := strconv.ParseInt(parts[2], 10, 64)
	wake, _ := strconv.ParseInt(parts[3], 10, 64)
	in.mu.Lock()
	defer in.mu.Unlock()
	if w := in.waiters[parts[0]]; w != nil {
		w.token, w.tokenJoined = token, parts[1]
		if token == 0 {
			w.wakeIn(wake)
		}
		w.notify()
	}
}

// listen subscribes, greets the channel and passes on its messages until handle
// returns false. It returns at the first fault, where go-redis would reconnect
// and hide the gap.
//
// A quiet subscription is greeted again and not pinged. It may be on a demoted
// server, which answers pings but hears nothing that the new primary publishes.
func (s *Store) listen(ctx context.Context, channel string, handle func(message string) bool) error {
	subscription := s.client.Subscribe(ctx)
	defer subscription.Close()
	defer context.AfterFunc(ctx, func() { _ = subscription.Close() })()
	if err := subscription.Subscribe(ctx, channel); err != nil {
		return err
	}
	for greeted := false; ; {
		received, err := subscription.ReceiveTimeout(ctx, quietLimit)
		switch received := received.(type) {
		case *redis.Subscription:
			err = s.client.Publish(ctx, channel, greeting).Err()
		case *redis.Message:
			if !handle(received.Payload) {
				return nil
			}
		}
		quiet := isTimeout(err) && received == nil
		if quiet && !greeted {
			err = s.client.Publish(ctx, channel, greeting).Err()
		}
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		greeted = quiet
	}
}
