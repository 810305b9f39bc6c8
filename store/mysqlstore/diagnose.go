package mysqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/holdfast-lock/holdfast/driver"
)

// settings are the server's variables, with what else Diagnose reads under names
// that no variable has.
type settings map[string]string

// variablesQuery is no SHOW, which cannot override sql_select_limit.
const variablesQuery = `SELECT LOWER(variable_name) AS k, variable_value AS v
	FROM /*M! information_schema.session_variables */ /*!50706 performance_schema.session_variables */
	WHERE LOWER(variable_name) IN ('version', 'hostname', 'port',
	'innodb_flush_log_at_trx_commit', 'log_bin', 'sync_binlog', 'binlog_format', 'wsrep_on',
	'group_replication_group_name', 'group_replication_single_primary_mode',
	'rpl_semi_sync_master_enabled', 'rpl_semi_sync_source_enabled')`

func (d *database) Diagnose(ctx context.Context) (driver.Report, error) {
	schema := "DATABASE()"
	if d.table.Schema != "" {
		schema = "'" + d.table.Schema + "'"
	}
	found := settings{}
	for _, query := range []string{
		variablesQuery,
		"SELECT 'table schema' AS k, " + schema + " AS v",
		fmt.Sprintf("SELECT 'table engine' AS k, engine AS v FROM information_schema.tables WHERE table_schema = %s AND table_name = '%s'", schema, d.table.Name),
	} {
		query = bytesOf("CONVERT(k USING utf8mb4)") + "," + bytesOf("CONVERT(v USING utf8mb4)") + " FROM (" + query + " LIMIT 100) found LIMIT 100"
		err := d.query(ctx, query, func(rows *sql.Rows) error {
			var name, value sql.NullString
			err := rows.Scan(&name, &value)
			found[name.String] = value.String
			return err
		})
		if err != nil {
			return driver.Report{}, err
		}
	}

	store := "MySQL " + found["version"]
	if version, _, isMariaDB := strings.Cut(found["version"], "-MariaDB"); isMariaDB {
		store = "MariaDB " + version
	}
	address, ours := strings.CutPrefix(d.server, "MySQL at ")
	if !ours {
		address = found["hostname"] + ":" + found["port"]
	}
	return driver.Report{
		Store:    store,
		Location: fmt.Sprintf("%s, table %s.%s", address, cmp.Or(found["table schema"], "?"), d.table.Name),
		Limits:   []string{"MySQL cannot wake a waiter in another process, so that waiter learns of its turn by polling."},
		Findings: append(found.findings(), d.findings...),
	}, nil
}

func (s settings) findings() (findings []driver.Finding) {
	const danger, notice = true, false
	add := func(applies, dangerous bool, problem, remedy string) {
		if applies {
			findings = append(findings, driver.Finding{Danger: dangerous, Problem: problem, Remedy: remedy})
		}
	}
	flush, engine, binlog := s["innodb_flush_log_at_trx_commit"], s["table engine"], s["log_bin"] == "ON"
	semiSync := s["rpl_semi_sync_master_enabled"] == "ON" || s["rpl_semi_sync_source_enabled"] == "ON"

	add(flush == "0" || flush == "2", danger,
		"innodb_flush_log_at_trx_commit is "+flush+", so a crash can undo a grant or a run-once record.",
		"Set innodb_flush_log_at_trx_commit to 1.")
	add(engine != "" && engine != "InnoDB", danger,
		"The table uses the engine "+engine+", which can lose rows in a crash and apply half of a statement.",
		"Convert it with ALTER TABLE ... ENGINE=InnoDB.")
	add(s["wsrep_on"] == "ON", danger,
		"This is a Galera cluster, whose nodes can read stale rows and have been seen to lose updates.",
		"Send every client to the same node, or keep locks in another store.")
	add(s["group_replication_group_name"] != "" && s["group_replication_single_primary_mode"] == "OFF", danger,
		"Group replication has several primaries, each with its own clock and its own view of the table.",
		"Use single-primary mode, or send every client to the same member.")
	add(binlog && s["binlog_format"] == "STATEMENT", danger,
		"binlog_format is STATEMENT, so a replica repeats Holdfast's writes by its own clock and ends up with other rows.",
		"Set binlog_format to ROW or MIXED.")
	add(binlog && s["sync_binlog"] != "1", notice,
		"sync_binlog is "+s["sync_binlog"]+", so after a crash the replicas can lack a grant.",
		"Set sync_binlog to 1.")
	add(binlog && !semiSync && s["group_replication_group_name"] == "", notice,
		"The binary log is on and any replicas are asynchronous, so a failover can forget a grant.",
		"If you fail over, turn on semi-synchronous replication, and fence writes with the token.")
	return findings
}
