//go:build unix

package testserver

import (
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
)

// Port reserves a loopback port. It lies below the range that the kernel gives
// to outgoing connections, so it stays free while its server restarts, and the
// UDP port of the same number is held to keep other test processes off it.
func Port(o Owner) int {
	o.Helper()
	for range 1000 {
		port := 10000 + rand.IntN(20000)
		claim, err := net.ListenPacket("udp", Addr(port))
		if err != nil {
			continue
		}
		if probeTCP(port) != nil {
			_ = claim.Close()
			continue
		}
		o.Cleanup(func() { _ = claim.Close() })
		return port
	}
	o.Fatalf("no free loopback port")
	return 0
}

// probeTCP binds the port without listening. A process that is being started holds
// a copy of each open socket for a moment, and a listener's would keep the port busy.
func probeTCP(port int) error {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer func() { _ = syscall.Close(fd) }()
	syscall.CloseOnExec(fd)
	if err := syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1); err != nil {
		return err
	}
	return syscall.Bind(fd, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}})
}

// Addr returns the loopback address of a port.
func Addr(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
