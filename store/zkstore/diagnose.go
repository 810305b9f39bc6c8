package zkstore

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/holdfast-lock/holdfast/driver"
)

const probeTimeout = time.Second

// A member is what one server says of itself.
type member struct {
	addr    string
	version string
	mode    string // "leader", "follower", "observer", "standalone" or "read-only"; "" if it did not say
	fsyncs  string // how often it has flushed its log; "" if it did not say
}

// Diagnose implements [driver.Store].
func (s *Store) Diagnose(ctx context.Context) (driver.Report, error) {
	if _, err := s.tick(ctx); err != nil {
		return driver.Report{}, err
	}
	acl, err := call(ctx, s, func() ([]zk.ACL, error) {
		acl, _, err := s.conn.GetACL(s.root)
		return acl, err
	})
	if err != nil {
		return driver.Report{}, err
	}

	report := driver.Report{Store: "ZooKeeper", Location: "zk://" + s.conn.Server() + s.root, Findings: slices.Clone(s.findings), Limits: []string{
		"Expiry follows the leader's wall clock: a step forward, or a new leader whose clock is ahead, ends leases early by that much.",
		"Tokens are transaction ids, so they go back if the data is erased or restored from a backup.",
	}}
	if s.servers != nil {
		report.Location = s.servers.location
	}
	members := s.probe(ctx)
	for _, m := range members {
		if m.version != "" {
			report.Store = "ZooKeeper " + m.version
		}
		report.Findings = append(report.Findings, m.findings(len(members))...)
	}
	if slices.ContainsFunc(acl, func(a zk.ACL) bool { return a.Scheme == "world" && a.Perms&^zk.PermRead != 0 }) {
		report.Findings = append(report.Findings, driver.Finding{
			Problem: "Anyone who can connect can change the locks under " + s.root + ".",
			Remedy:  "Use a new root with a user name and password, or set ACLs on all the nodes of this one.",
		})
	}
	return report, nil
}

func (m member) findings(listed int) (findings []driver.Finding) {
	add := func(danger bool, problem, remedy string) {
		findings = append(findings, driver.Finding{Danger: danger, Problem: m.addr + " " + problem, Remedy: remedy})
	}
	switch {
	case m.mode == "":
		add(false, "is down, is in no quorum, or does not allow the command srvr.",
			"Check that it runs, and add srvr and mntr to its 4lw.commands.whitelist.")
		return findings
	case m.mode == "read-only":
		add(true, "is read-only, because it is cut off from a quorum.", "Repair the network between it and the other members.")
		return findings
	case m.mode == "standalone" && listed > 1:
		add(true, "is standalone, yet the URL lists other servers: clients of different servers do not exclude each other.",
			"List only the members of one ensemble.")
	case m.mode == "standalone":
		add(false, "is standalone: locks are unavailable while it is down, and are lost with its disk.", "Run an ensemble of three.")
	}
	switch m.fsyncs {
	case "":
		add(false, "does not say whether it flushes its log to disk.",
			"Make sure that forceSync is not set to no, or add mntr to its 4lw.commands.whitelist.")
	case "0":
		// No command shows the setting, but Diagnose has just made a write.
		add(true, "has never flushed its log, as with forceSync=no: a power cut can undo grants and repeat tokens.",
			"Remove forceSync=no from its configuration.")
	}
	return findings
}

// probe asks each known server about itself, with the four-letter commands.
func (s *Store) probe(ctx context.Context) []member {
	addrs := []string{s.conn.Server()}
	if s.servers != nil {
		addrs = s.servers.addrs
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	members := make([]member, len(addrs))
	_ = inParallel(ctx, len(addrs), func(ctx context.Context, i int) error {
		summary := s.ask(ctx, addrs[i], "srvr")
		version, _, _ := strings.Cut(field(summary, "Zookeeper version:"), ",")
		version, _, _ = strings.Cut(version, "-")
		members[i] = member{addrs[i], version, field(summary, "Mode:"), field(s.ask(ctx, addrs[i], "mntr"), "zk_cnt_fsynctime")}
		return nil
	})
	return members
}

// ask returns as much of the reply as it could get.
func (s *Store) ask(ctx context.Context, addr, command string) string {
	conn, err := s.servers.dial(ctx, addr)
	if err != nil {
		return ""
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	fmt.Fprint(conn, command)
	reply, _ := io.ReadAll(io.LimitReader(conn, 1<<20))
	return string(reply)
}

func field(reply, label string) string {
	for line := range strings.Lines(reply) {
		if value, found := strings.CutPrefix(line, label); found {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// readOnly returns a read-only member, if no member that answered is anything else.
func readOnly(members []member) (addr string) {
	for _, m := range members {
		switch m.mode {
		case "":
		case "read-only":
			addr = m.addr
		default:
			return ""
		}
	}
	return addr
}
