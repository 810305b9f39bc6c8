//go:build unix

package testserver

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// A MySQL is one MariaDB or MySQL server with the database "holdfast". The user
// "root" needs no password. Durability is at the server's defaults.
type MySQL struct {
	*Process
	Addr   string
	Socket string

	client, dump string
}

// StartMySQL starts MariaDB with extra command-line arguments, such as
// "--wait-timeout=2". The variable HOLDFAST_TEST_MYSQLD names a MySQL mysqld to
// run instead, which needs the mysql client beside it or on the PATH.
func StartMySQL(o Owner, extraArgs ...string) *MySQL {
	o.Helper()
	dir, port := Dir(o), Port(o)
	m := &MySQL{Addr: Addr(port), Socket: filepath.Join(dir, "socket")}
	common := []string{"--no-defaults", "--datadir=" + filepath.Join(dir, "data"), "--tmpdir=" + dir}
	if os.Geteuid() == 0 {
		common = append(common, "--user=root")
	}

	var server string
	var install *exec.Cmd
	if override := os.Getenv("HOLDFAST_TEST_MYSQLD"); override != "" {
		server = Program(o, override)
		m.client = Program(o, "mysql", filepath.Join(filepath.Dir(server), "mysql"))
		m.dump = filepath.Join(filepath.Dir(m.client), "mysqldump")
		install = exec.Command(server, append(common, "--initialize-insecure")...)
		extraArgs = append([]string{"--mysqlx=OFF"}, extraArgs...)
	} else {
		server, m.client, m.dump = Program(o, "mariadbd"), Program(o, "mariadb"), "mariadb-dump"
		install = exec.Command(Program(o, "mariadb-install-db"),
			append(common, "--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve")...)
	}
	if output, err := install.CombinedOutput(); err != nil {
		o.Fatalf("%s: %v\n%s", install, err, output)
	}

	m.Process = Run(o, Command{
		Path: server,
		Args: slices.Concat(common, []string{
			"--bind-address=127.0.0.1", "--port=" + strconv.Itoa(port), "--socket=" + m.Socket, "--max-connections=500",
		}, extraArgs),
		Ready: func() error {
			_, err := m.run("SELECT 1")
			return err
		},
	})
	m.SQL("CREATE DATABASE holdfast")
	return m
}

// URL returns the store URL of the database "holdfast".
func (m *MySQL) URL() string { return "mysql://root@" + m.Addr + "/holdfast" }

// SQL runs statements as root, with no database selected, and returns their rows
// with tabs between the columns.
func (m *MySQL) SQL(statements string) string {
	m.owner.Helper()
	rows, err := m.run(statements)
	if err != nil {
		m.owner.Fatalf("%v", err)
	}
	return rows
}

// Dump returns the command that dumps the database "holdfast", with extra arguments.
func (m *MySQL) Dump(extraArgs ...string) *exec.Cmd {
	m.owner.Helper()
	args := []string{"--no-defaults", "--user=root", "--protocol=socket", "--socket=" + m.Socket}
	return exec.Command(Program(m.owner, m.dump), slices.Concat(args, extraArgs, []string{"holdfast"})...)
}

// RestartWith shuts the server down cleanly and starts it with more arguments.
func (m *MySQL) RestartWith(extraArgs ...string) {
	m.owner.Helper()
	m.Stop(syscall.SIGTERM)
	m.command.Args = append(m.command.Args, extraArgs...)
	m.Start()
}

// KillConnections ends every session that came in over TCP.
func (m *MySQL) KillConnections() {
	m.owner.Helper()
	kills := m.SQL("SELECT CONCAT('KILL ', id, ';') FROM information_schema.processlist WHERE host LIKE '%:%'")
	_, _ = m.run(kills, "--force") // a session may have ended by itself
}

func (m *MySQL) run(statements string, flags ...string) (string, error) {
	args := []string{"--no-defaults", "--user=root", "--protocol=socket", "--socket=" + m.Socket, "--batch", "--skip-column-names"}
	return runSQLClient(exec.Command(m.client, append(args, flags...)...), statements)
}

func runSQLClient(client *exec.Cmd, statements string) (string, error) {
	var complaints bytes.Buffer
	client.Stdin, client.Stderr = strings.NewReader(statements), &complaints
	rows, err := client.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", statements, err, &complaints)
	}
	return strings.TrimSpace(string(rows)), nil
}
