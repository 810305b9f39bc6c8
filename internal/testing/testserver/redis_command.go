//go:build unix

package testserver

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"
)

// Do sends one command on a connection of its own. It returns the reply as text,
// with a line for each element of a list. It speaks the protocol itself, so that
// the tests of other stores compile no Redis client.
func (r *Redis) Do(args ...string) (string, error) {
	reply, err := askRedis(r.Addr, 30*time.Second, args...)
	return strings.Join(reply, "\n"), err
}

func (r *Redis) must(args ...string) string {
	r.owner.Helper()
	return strings.Join(r.mustList(args...), "\n")
}

func (r *Redis) mustList(args ...string) []string {
	r.owner.Helper()
	reply, err := askRedis(r.Addr, Patience, args...)
	if err != nil {
		r.owner.Fatalf("%q on %s: %v", args, r.Addr, err)
	}
	return reply
}

// expect returns nil if the reply to a command contains want.
func (r *Redis) expect(want string, args ...string) error {
	reply, err := askRedis(r.Addr, 5*time.Second, args...)
	if err == nil && !strings.Contains(strings.Join(reply, "\n"), want) {
		err = fmt.Errorf("%q on %s gives no %q", args, r.Addr, want)
	}
	return err
}

// Following returns an error unless the server is a replica in step with its primary.
func (r *Redis) Following() error { return r.expect("master_link_status:up", "INFO", "replication") }

func redisAddrs(servers []*Redis) string {
	addrs := make([]string, len(servers))
	for i, server := range servers {
		addrs[i] = server.Addr
	}
	return strings.Join(addrs, ",")
}

func askRedis(addr string, timeout time.Duration, args ...string) ([]string, error) {
	conn, err := net.DialTimeout("tcp", addr, timeout)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(timeout))
	request := fmt.Appendf(nil, "*%d\r\n", len(args))
	for _, arg := range args {
		request = fmt.Appendf(request, "$%d\r\n%s\r\n", len(arg), arg)
	}
	if _, err := conn.Write(request); err != nil {
		return nil, err
	}
	return readRedisReply(bufio.NewReader(conn), nil)
}

// readRedisReply appends a reply's values, flattening its lists.
func readRedisReply(in *bufio.Reader, values []string) ([]string, error) {
	line, err := in.ReadString('\n')
	if err != nil {
		return nil, err
	}
	text := strings.TrimSpace(line[1:])
	length, _ := strconv.Atoi(text)
	switch line[0] {
	case '-':
		return nil, errors.New(text)
	case '*':
		for i := 0; i < length && err == nil; i++ {
			values, err = readRedisReply(in, values)
		}
		return values, err
	case '$':
		if length < 0 {
			return values, nil
		}
		data := make([]byte, length+len("\r\n"))
		_, err = io.ReadFull(in, data)
		return append(values, string(data[:length])), err
	default:
		return append(values, text), nil
	}
}
