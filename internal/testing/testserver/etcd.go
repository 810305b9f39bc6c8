//go:build unix

package testserver

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// An Etcd is a cluster of one or more etcd members, which keep their data across
// a restart. To start a majority again, Launch each member before AwaitReady.
type Etcd struct {
	Members []*EtcdMember

	owner Owner
}

// An EtcdMember is one server of an [Etcd].
type EtcdMember struct {
	*Process
	Addr string // for clients

	// probeAddr is a second client port, which never asks for TLS.
	probeAddr string
}

// StartEtcd starts a cluster with extra command-line arguments, such as
// "--election-timeout", "5000", and waits until it has a leader. With
// "--cert-file" among them, each member's Addr speaks TLS.
func StartEtcd(o Owner, members int, extraArgs ...string) *Etcd {
	o.Helper()
	program := Program(o, "etcd")
	scheme := "http://"
	if strings.Contains(strings.Join(extraArgs, " "), "--cert-file") {
		scheme = "https://"
	}
	peerURLs, peers := make([]string, members), make([]string, members)
	for i := range members {
		peerURLs[i] = "http://" + Addr(Port(o))
		peers[i] = fmt.Sprintf("m%d=%s", i, peerURLs[i])
	}

	cluster := &Etcd{owner: o}
	for i := range members {
		m := &EtcdMember{Addr: Addr(Port(o)), probeAddr: Addr(Port(o))}
		args := []string{
			"--name", fmt.Sprint("m", i), "--data-dir", Dir(o), "--logger", "zap",
			"--listen-client-urls", scheme + m.Addr + ",http://" + m.probeAddr,
			"--advertise-client-urls", scheme + m.Addr,
			"--listen-peer-urls", peerURLs[i], "--initial-advertise-peer-urls", peerURLs[i],
			"--initial-cluster", strings.Join(peers, ","),
		}
		m.Process = Launch(o, Command{Path: program, Args: append(args, extraArgs...), Ready: func() error {
			_, err := m.leads()
			return err
		}})
		cluster.Members = append(cluster.Members, m)
	}
	for _, m := range cluster.Members {
		m.AwaitReady()
	}
	return cluster
}

// Addrs returns the client address of each member.
func (e *Etcd) Addrs() []string {
	addrs := make([]string, len(e.Members))
	for i, m := range e.Members {
		addrs[i] = m.Addr
	}
	return addrs
}

// URL returns the store URL of the cluster.
func (e *Etcd) URL() string { return "etcd://" + strings.Join(e.Addrs(), ",") }

// Leader waits until a member that answers says that it leads, and returns it.
func (e *Etcd) Leader() *EtcdMember {
	e.owner.Helper()
	var leader *EtcdMember
	Await(e.owner, "an etcd leader", func() error {
		for _, leader = range e.Members {
			if leads, _ := leader.leads(); leads {
				return nil
			}
		}
		return errors.New("no member leads")
	})
	return leader
}

// leads returns an error if the member does not answer or knows no leader.
func (m *EtcdMember) leads() (bool, error) {
	client := http.Client{Timeout: time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	reply, err := client.Get("http://" + m.probeAddr + "/metrics")
	if err != nil {
		return false, err
	}
	defer reply.Body.Close()
	metrics, err := io.ReadAll(reply.Body)
	if err != nil {
		return false, err
	}
	if !bytes.Contains(metrics, []byte("\netcd_server_has_leader 1")) {
		return false, errors.New("the member knows no leader")
	}
	return bytes.Contains(metrics, []byte("\netcd_server_is_leader 1")), nil
}
