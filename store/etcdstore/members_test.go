//go:build unix

package etcdstore

import (
	"context"
	"net"
	"slices"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/holdfast-lock/holdfast/internal/testserver"
)

// A stalledMember acts like one whose disk hangs: it knows its leader and reports
// its status, but answers nothing that needs its log.
type stalledMember struct {
	pb.UnimplementedMaintenanceServer
}

func (*stalledMember) Status(context.Context, *pb.StatusRequest) (*pb.StatusResponse, error) {
	return &pb.StatusResponse{Leader: 1}, nil
}

func startStalledMember(t *testing.T) (addr string) {
	listener := must(net.Listen("tcp", testserver.Addr(testserver.Port(t))))(t)
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		<-stream.Context().Done()
		return stream.Context().Err()
	}))
	pb.RegisterMaintenanceServer(server, &stalledMember{})
	go func() { _ = server.Serve(listener) }() // until it is stopped
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func TestMemberThatOnlyReportsItsStatusIsNotServing(t *testing.T) {
	healthy := shared().Addrs()
	m, client := &members{addrs: append([]string{startStalledMember(t)}, healthy...)}, rawClient(t, healthy...)
	eventually(t, "only the healthy member to count", func() bool {
		serving, healed := m.serving(client)
		return slices.Equal(serving, healthy) && !healed
	})
}
