//go:build unix

package testserver

import (
	"context"
	"net"
	"os/exec"
	"sync"
	"testing"
)

func TestPortIsFreeWhileOtherGoroutinesStartProcesses(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	var starters sync.WaitGroup
	defer starters.Wait()
	defer stop()
	for range 4 {
		starters.Go(func() {
			for ctx.Err() == nil {
				if err := exec.Command("true").Run(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for range 500 {
		listener, err := net.Listen("tcp", Addr(Port(t)))
		if err != nil {
			t.Fatal(err)
		}
		_ = listener.Close()
	}
}

func TestProbeFindsAPortThatIsInUse(t *testing.T) {
	port := Port(t)
	listener, err := net.Listen("tcp", Addr(port))
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if probeTCP(port) == nil {
		t.Error("the port passes for free")
	}
}
