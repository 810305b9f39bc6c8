package pgstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/store/internal/sqltable"
	"github.com/holdfast-lock/holdfast/store/internal/storetls"
)

// settings are the server's parameters, with what else Diagnose reads under names
// that no parameter has.
type settings map[string]string

const settingsQuery = `SELECT name, setting FROM pg_settings
	WHERE name IN ('server_version', 'fsync', 'full_page_writes', 'synchronous_commit', 'synchronous_standby_names', 'autovacuum', 'neon.timeline_id')
UNION ALL SELECT 'database name', current_database()::text
UNION ALL SELECT 'standby count', count(*)::text FROM pg_stat_replication
UNION ALL SELECT unnest(ARRAY['table schema', 'table persistence', 'table policies']),
	unnest(ARRAY[nspname::text, relpersistence::text, row_security_active(c.oid)::text])
	FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
	WHERE relname = '%s' AND CASE WHEN '%[2]s' = '' THEN pg_table_is_visible(c.oid) ELSE nspname = '%[2]s' END`

func (d *database) Diagnose(ctx context.Context) (driver.Report, error) {
	result, err := d.query(ctx, fmt.Sprintf(settingsQuery, d.table.Name, d.table.Schema))
	if err != nil {
		return driver.Report{}, err
	}
	found := settings{}
	for _, fields := range result {
		found[string(fields[0])] = string(fields[1])
	}
	version, _, _ := strings.Cut(found["server_version"], " ")
	table := sqltable.Table{Schema: cmp.Or(found["table schema"], d.table.Schema), Name: d.table.Name}
	report := driver.Report{
		Store:    "PostgreSQL " + version,
		Location: fmt.Sprintf("%s/%s, table %s", d.address, found["database name"], table),
		Findings: found.findings(),
	}
	if d.pool == nil {
		return report, nil
	}
	// With sslmode=prefer, which is the default, nobody asked for TLS.
	if config := d.pool.Config().ConnConfig; !slices.ContainsFunc(config.Fallbacks, func(f *pgconn.FallbackConfig) bool { return f.TLSConfig == nil }) {
		report.Findings = append(report.Findings, storetls.Findings(config.TLSConfig)...)
	}
	if err := d.probeListen(ctx); err != nil {
		problem := "LISTEN does not work: " + err.Error() + "."
		if errors.Is(err, errors.ErrUnsupported) {
			problem = "LISTEN is not used, because connections go through a pooler or the pool handles notifications itself."
		}
		report.Findings = append(report.Findings, driver.Finding{
			Problem: problem + " Locks are safe, but waiters poll.",
			Remedy:  "For prompt hand-offs, connect straight to the primary.",
		})
	}
	return report, nil
}

// probeListen sends a notification that wakes nobody, and waits for it.
func (d *database) probeListen(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	conn, err := d.subscribe(ctx)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	if _, err := d.query(ctx, `NOTIFY "`+d.channel()+`"`); err != nil {
		return err
	}
	_, err = conn.WaitForNotification(ctx)
	return err
}

func (s settings) findings() (findings []driver.Finding) {
	const danger, notice = true, false
	add := func(applies, dangerous bool, problem, remedy string) {
		if applies {
			findings = append(findings, driver.Finding{Danger: dangerous, Problem: problem, Remedy: remedy})
		}
	}
	// Neon's servers keep no data: a commit waits for a quorum of other machines that sync it.
	ownDisk := s["neon.timeline_id"] == ""
	add(s["fsync"] == "off" && ownDisk, danger,
		"fsync is off, so a power cut can undo grants and run-once records.",
		"Set fsync to on.")
	add(s["synchronous_commit"] == "off", danger,
		"synchronous_commit is off, so a crash can undo a grant or a run-once record.",
		"Turn it on for Holdfast's role: ALTER ROLE ... SET synchronous_commit = on.")
	add(s["table persistence"] == "u", danger,
		"The table is unlogged, so a crash or a failover empties it.",
		"Run ALTER TABLE ... SET LOGGED.")
	add(s["table policies"] == "true", danger,
		"Row-level security applies to the table, and a row that it hides looks like a free name.",
		"Run ALTER TABLE ... DISABLE ROW LEVEL SECURITY, and limit access with GRANT.")
	add(s["standby count"] != "0" && (s["synchronous_standby_names"] == "" || s["synchronous_commit"] == "local"), notice,
		"Replication is asynchronous, so a failover can forget a grant.",
		"If you fail over, set synchronous_standby_names and synchronous_commit = on, and fence writes with the token.")
	add(s["full_page_writes"] == "off" && ownDisk, notice,
		"full_page_writes is off, so a power cut can damage the table.",
		"Set full_page_writes to on, unless the file system never tears a page.")
	add(s["autovacuum"] == "off", notice,
		"autovacuum is off, so the space of swept rows is not reused.",
		"Set autovacuum to on, or vacuum the table regularly.")
	return findings
}
