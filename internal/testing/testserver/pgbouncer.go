//go:build unix

package testserver

import (
	"fmt"
	"path/filepath"
	"strings"
)

// A PgBouncer pools connections to a [Postgres] in transaction mode.
type PgBouncer struct {
	*Process
	Addr string
}

// StartPgBouncer starts a pooler in front of a server's database "holdfast".
// Extra lines of its configuration override the others.
func StartPgBouncer(o Owner, server *Postgres, extraLines ...string) *PgBouncer {
	o.Helper()
	port := Port(o)
	config := filepath.Join(unprivilegedDir(o), "pgbouncer.ini")
	writeUnprivileged(o, config, fmt.Appendf(nil, `[databases]
holdfast = host=127.0.0.1 port=%d user=postgres

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 8
server_round_robin = 1
max_client_conn = 500
log_connections = 0
log_disconnections = 0
%s
`, server.port, port, strings.Join(extraLines, "\n")))
	command := Command{Path: Program(o, "pgbouncer"), Args: []string{config}, User: unprivileged(o), Ready: Listening(Addr(port))}
	return &PgBouncer{Process: Run(o, command), Addr: Addr(port)}
}

// URL returns the store URL of the pooled database.
func (b *PgBouncer) URL() string { return "postgres://postgres@" + b.Addr + "/holdfast" }
