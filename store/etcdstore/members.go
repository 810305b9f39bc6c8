package etcdstore

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// suspectAfter is how long a request goes unanswered before the members are probed.
	suspectAfter = 500 * time.Millisecond
	probeTimeout = time.Second
	probeEvery   = time.Second
)

// members steers a client away from a member that is connected but hangs or has
// no leader. The client sends requests to its members in turn, so every renewal,
// being several requests, would meet that one until the lease was lost.
type members struct {
	addrs   []string
	client  atomic.Pointer[clientv3.Client] // nil while it logs in
	probing atomic.Bool
}

// intercept sees every request. It makes one fail with the reason when no member
// is connected, where the client would wait out the deadline and give none.
func (m *members) intercept(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	opts = append(slices.Clip(opts), grpc.WaitForReady(false))
	if len(m.addrs) == 1 {
		return invoke(ctx, method, req, reply, conn, opts...)
	}
	defer time.AfterFunc(suspectAfter, m.probe).Stop()
	err := invoke(ctx, method, req, reply, conn, opts...)
	if isSilence(err) {
		go m.probe()
	}
	return err
}

func isSilence(err error) bool {
	return status.Code(err) == codes.Unavailable || status.Code(err) == codes.DeadlineExceeded
}

// probe limits the client to the members that serve, until all do again.
func (m *members) probe() {
	client := m.client.Load()
	if client == nil || !m.probing.CompareAndSwap(false, true) {
		return
	}
	defer m.probing.Store(false)
	for {
		serving, healed := m.serving(client)
		if client.Ctx().Err() != nil {
			return
		}
		if !slices.Equal(serving, client.Endpoints()) {
			client.SetEndpoints(serving...)
		}
		if healed {
			return
		}
		select {
		case <-time.After(probeEvery):
		case <-client.Ctx().Done():
			return
		}
	}
}

// A health is how far a member got in a probe.
type health int

const (
	silent health = iota
	// answering is all that a member does while its disk hangs, or during an election.
	answering
	reading
)

// serving returns the members in the best health, which is all of them if none
// answers, and whether all members read.
func (m *members) serving(client *clientv3.Client) (addrs []string, healed bool) {
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(client.Ctx()), probeTimeout)
	defer cancel()
	found := make([]health, len(m.addrs))
	var probes sync.WaitGroup
	for i, addr := range m.addrs {
		probes.Go(func() { found[i] = healthOf(ctx, client, addr) })
	}
	probes.Wait()
	best := slices.Max(found)
	for i, addr := range m.addrs {
		if found[i] == best {
			addrs = append(addrs, addr)
		}
	}
	return addrs, slices.Min(found) == reading
}

// healthOf counts a refusal as an answer.
func healthOf(ctx context.Context, client *clientv3.Client, addr string) health {
	conn, err := client.Dial(addr)
	if err != nil {
		return silent
	}
	defer conn.Close()
	if _, err := pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{}); isSilence(err) {
		return silent
	}
	if _, err := pb.NewKVClient(conn).Range(ctx, &pb.RangeRequest{Key: []byte("holdfast"), CountOnly: true}); isSilence(err) {
		return answering
	}
	return reading
}
