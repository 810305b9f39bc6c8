//go:build unix

package testserver

import (
	"cmp"
	"os"
	"strconv"
	"strings"
	"time"
)

// A Redis is one Redis server. It keeps nothing across a restart unless its
// arguments say so.
type Redis struct {
	*Process
	Addr string
}

// StartRedis starts a server with extra command-line arguments, such as
// "--appendonly", "yes". The variable HOLDFAST_TEST_REDIS names a program to run
// in place of redis-server.
func StartRedis(o Owner, extraArgs ...string) *Redis {
	o.Helper()
	port := Port(o)
	args := []string{"--port", strconv.Itoa(port), "--bind", "127.0.0.1", "--dir", Dir(o), "--save", ""}
	return runRedis(o, Addr(port), append(args, extraArgs...))
}

// URL returns the store URL of the server.
func (r *Redis) URL() string { return "redis://" + r.Addr }

func runRedis(o Owner, addr string, args []string) *Redis {
	o.Helper()
	program := Program(o, cmp.Or(os.Getenv("HOLDFAST_TEST_REDIS"), "redis-server"))
	ready := func() error { return pingRedis(addr) }
	return &Redis{Process: Run(o, Command{Path: program, Args: args, Ready: ready}), Addr: addr}
}

// pingRedis accepts a demand for a password as a sign of life.
func pingRedis(addr string) error {
	_, err := askRedis(addr, time.Second, "PING")
	if err != nil && (strings.HasPrefix(err.Error(), "NOAUTH") || strings.HasPrefix(err.Error(), "NOPERM")) {
		return nil
	}
	return err
}
