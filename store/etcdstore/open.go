package etcdstore

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/store/internal/storetls"
	"github.com/holdfast-lock/holdfast/store/internal/storeurl"
)

func init() { storeurl.Register(open, "etcd") }

const (
	defaultPort = 2379
	// electionWait is how long opening waits for an election, which takes a second or two.
	electionWait = 3 * time.Second
)

// A target is what a URL says.
type target struct {
	config           clientv3.Config
	prefix, location string
}

func parseURL(url string) (t target, err error) {
	u, err := storeurl.Parse(url)
	if err != nil {
		return t, err
	}
	if t.config.Endpoints, err = u.Addrs(defaultPort); err != nil {
		return t, err
	}
	t.prefix, t.location = u.Params.String("prefix", DefaultPrefix), u.String()
	t.config.TLS = storetls.Config(u.Params, false)
	if err := u.Params.Err(); err != nil {
		return t, err
	}
	if u.Path != "" && u.Path != "/" {
		return t, driver.Invalidf("an etcd:// URL has no path: to choose where the keys go, write ?prefix=")
	}
	if (u.User == "") != (u.Password == "") {
		return t, driver.Invalidf("an etcd:// URL takes both a user name and a password, or neither: write etcd://user:password@host")
	}
	t.config.Username, t.config.Password = u.User, u.Password
	return t, nil
}

func open(ctx context.Context, url string) (*Store, error) {
	t, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	for giveUp := time.Now().Add(electionWait); ; {
		s, err := t.connect(ctx)
		if !errors.Is(err, rpctypes.ErrNoLeader) && !errors.Is(err, rpctypes.ErrLeaderChanged) || time.Now().After(giveUp) {
			return s, err
		}
		select {
		case <-time.After(electionWait / 10):
		case <-ctx.Done():
			return nil, err
		}
	}
}

func (t target) connect(ctx context.Context) (*Store, error) {
	m := &members{addrs: t.config.Endpoints}
	reconnect := backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second}
	config := t.config
	config.Logger = zap.NewNop()
	config.MaxUnaryRetries = 3 // enough to replace an expired login
	// gRPC pings no more often than this.
	config.DialKeepAliveTime, config.DialKeepAliveTimeout = 10*time.Second, 3*time.Second
	config.DialOptions = []grpc.DialOption{
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 5 * time.Second}),
		grpc.WithNoProxy(), // HTTPS_PROXY is for the way out, and a lock must not depend on it
		grpc.WithChainUnaryInterceptor(m.intercept),
	}

	// The client logs in under the context of its whole life, which ctx may end only now.
	life, abort := context.WithCancel(context.Background())
	spare := context.AfterFunc(ctx, abort)
	config.Context = life
	client, err := clientv3.New(config)
	if !spare() {
		if err == nil {
			_ = client.Close()
		}
		err = ctx.Err()
	}
	if err != nil {
		return nil, explain(err, t.location, t.prefix)
	}

	s := New(client, Options{Prefix: t.prefix, NoPrefix: t.prefix == ""})
	s.members, s.location, s.findings = m, t.location, storetls.Findings(config.TLS)
	m.client.Store(client)
	if _, err := run(ctx, s, (*call).greet); err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

// greet makes one read, which takes a quorum and the right to the keys.
func (c *call) greet() (ok bool) {
	_, err := c.client.Get(c.ctx, c.recordKey(""))
	// With no prefix, the user may have the right to some names only.
	if c.prefix != "" || !errors.Is(err, rpctypes.ErrPermissionDenied) {
		c.fail(err)
	}
	return c.err == nil
}
