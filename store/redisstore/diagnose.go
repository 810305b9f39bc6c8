package redisstore

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/store/internal/lifetime"
)

// Diagnose implements [driver.Store]. A setting that the server will not show is
// reported as unknown.
func (s *Store) Diagnose(ctx context.Context) (driver.Report, error) {
	report, err := lifetime.Run(ctx, s.life, func() (driver.Report, error) { return s.diagnose(ctx) })
	return report, s.explain(err)
}

func (s *Store) diagnose(ctx context.Context) (driver.Report, error) {
	report := driver.Report{Location: s.location, Findings: slices.Clone(s.findings), Limits: []string{
		"A failover, or a restart that loses writes, can forget a grant: two holders then overlap until the first one's next renewal, and only the token tells them apart.",
		"Tokens keep rising after such a loss only if the server's clock has not gone back.",
		"Leases expire by the server's wall clock, so a step forward ends them early.",
	}}
	nodes, err := s.primaries(ctx)
	if err != nil {
		return report, err
	}
	for _, node := range nodes {
		settings, err := readSettings(ctx, node)
		if err != nil {
			return report, err
		}
		report.Store = cmp.Or(report.Store, settings.product())
		for _, finding := range settings.findings(s.config) {
			if s.cluster != nil {
				finding.Problem = "Node " + node.Options().Addr + ": " + finding.Problem
			}
			report.Findings = append(report.Findings, finding)
		}
	}
	if s.cluster != nil {
		report.Store += ", Cluster"
	}

	hearing, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if err = s.listen(hearing, s.notifier.channel+":doctor", func(string) bool { return false }); err != nil && hearing.Err() != nil && ctx.Err() == nil {
		report.Findings, err = append(report.Findings, driver.Finding{
			Problem: "What a script publishes reaches no subscriber here, so waiters poll and hand-offs are slower.",
			Remedy:  "Locks are safe. Serverless services often work this way.",
		}), nil
	}
	if isDenied(err) {
		report.Findings, err = append(report.Findings, driver.Finding{
			Problem: "This user may not publish or subscribe, so waiters poll and hand-offs are slower.",
			Remedy:  fmt.Sprintf("Give the user +publish +subscribe &%swake:*", s.keys.prefix),
		}), nil
	}
	return report, err
}

// serverSettings has what INFO and CONFIG GET would tell.
type serverSettings map[string]string

func readSettings(ctx context.Context, node *redis.Client) (serverSettings, error) {
	settings := serverSettings{}
	info, err := node.Info(ctx).Result()
	if err != nil && !isDenied(err) {
		return nil, err
	}
	for line := range strings.Lines(info) {
		if name, value, found := strings.Cut(strings.TrimSpace(line), ":"); found {
			settings[name] = value
		}
	}
	fsync, err := node.ConfigGet(ctx, "appendfsync").Result()
	if err != nil && serverText(err) == "" { // managed services refuse CONFIG in many ways
		return nil, err
	}
	settings["appendfsync"] = fsync["appendfsync"]
	return settings, nil
}

func (s serverSettings) product() string {
	if version := s["valkey_version"]; version != "" {
		return "Valkey " + version
	}
	return "Redis " + cmp.Or(s["redis_version"], "(version unknown)")
}

func (s serverSettings) findings(c config) (findings []driver.Finding) {
	add := func(danger bool, problem, remedy string) {
		findings = append(findings, driver.Finding{Danger: danger, Problem: problem, Remedy: remedy})
	}
	if s["maxmemory_policy"] == "" {
		add(false, "The eviction policy, persistence and role are unknown, because the server does not show them in INFO.",
			"Give the user +info, or check that this is a primary with maxmemory-policy noeviction and appendonly yes.")
		return findings
	}

	if policy := s["maxmemory_policy"]; policy != "noeviction" {
		add(s["maxmemory"] != "0", "maxmemory-policy is "+policy+", so at its memory limit the server deletes held locks and run-once records.",
			"Set maxmemory-policy to noeviction, or keep locks on a server of their own.")
	}

	const durable = "Set appendonly yes and appendfsync always, or add ?restart_wait= with the longest TTL in use."
	switch fsync := s["appendfsync"]; {
	case s["aof_enabled"] != "1" && c.restartWait > 0:
		add(false, "Append-only persistence is off, so a restart forgets run-once records.", "Set appendonly yes if you use run-once.")
	case s["aof_enabled"] != "1":
		add(true, "Append-only persistence is off, so a restart forgets held locks and run-once records.", durable)
	case fsync == "":
		add(false, "The appendfsync setting is unknown, because the server refuses CONFIG.", "Check that it is always, or add ?restart_wait= with the longest TTL in use.")
	case fsync != "always":
		add(false, "appendfsync is "+fsync+", so a crash of the machine forgets the latest grants and run-once records.", durable)
	}

	switch replicas := cmp.Or(s["connected_slaves"], "0"); {
	case s["role"] == "slave":
		add(true, "The server is a replica, so it refuses locks or keeps them from its primary.", "Name the primary, or use redis+sentinel://.")
	case replicas != "0" && c.replicas == 0:
		add(false, "The server has replicas, and a failover to one that lags forgets the latest grants.",
			"Check fencing tokens at the resource. Outside a Cluster, ?replicas=1 makes the loss less likely.")
	}
	return findings
}
