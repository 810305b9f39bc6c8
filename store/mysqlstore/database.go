package mysqlstore

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/queue"
	"github.com/holdfast-lock/holdfast/internal/sqlstore"
)

// A database is the MySQL dialect. Its statements carry their values as numbers
// and hex literals, which mean the same in every character set and SQL mode, and
// take one round trip whatever the pool's settings.
type database struct {
	pool     *sql.DB
	ownsPool bool
	table    sqlstore.Table
	server   string // for messages

	autocommitSeen       atomic.Bool
	occupying, replacing loneStatement
}

func newDatabase(pool *sql.DB, table sqlstore.Table, server string) *database {
	d := &database{pool: pool, table: table, server: server}
	d.initLoneStatements()
	return d
}

// statementTime is in microseconds since 1970, whatever the session's time zone.
const statementTime = "TIMESTAMPDIFF(MICROSECOND,'1970-01-01',UTC_TIMESTAMP(6))"

// readOnly is needed because an administrator's writes succeed on a replica. The
// variable is a number or, in later MariaDB, a word.
const readOnly = "(CONCAT(@@read_only) NOT IN ('0','OFF'))"

func schema(table sqlstore.Table) string {
	return "CREATE TABLE IF NOT EXISTS " + table.Quoted("`") + ` (
  name         VARBINARY(512) NOT NULL PRIMARY KEY,
  version      BIGINT NOT NULL,
  token        BIGINT NOT NULL,
  ends         BIGINT NOT NULL,
  parked_until BIGINT NOT NULL,
  state        LONGBLOB NOT NULL,
  KEY parked (parked_until)
) ENGINE=InnoDB`
}

func (d *database) quotedTable() string { return d.table.Quoted("`") }

func (d *database) CreateTable(ctx context.Context) error {
	_, err := d.exec(ctx, schema(d.table))
	return err
}

func (d *database) Read(ctx context.Context, names []string) (sqlstore.Reading, error) {
	// The join gives the time even if there is no row.
	return d.read(ctx, "(SELECT 1) one LEFT JOIN "+d.quotedTable()+" FORCE INDEX (PRIMARY) ON name IN ("+hexList(names)+")")
}

func (d *database) ReadRange(ctx context.Context, from, before string, limit int) (sqlstore.Reading, error) {
	return d.read(ctx, fmt.Sprintf("%s WHERE name >= X'%x' AND name < X'%x' ORDER BY name LIMIT %d", d.quotedTable(), from, before, limit))
}

func (d *database) read(ctx context.Context, source string) (reading sqlstore.Reading, _ error) {
	if err := d.requireAutocommit(ctx); err != nil {
		return reading, err
	}
	query := "SELECT " + statementTime + ", " + readOnly + ", name, version, token, ends, state FROM " + source
	err := d.query(ctx, query, func(rows *sql.Rows) error {
		var name sql.NullString
		var version, token, ends sql.NullInt64
		var state []byte
		err := rows.Scan(&reading.Now, &reading.ReadOnly, &name, &version, &token, &ends, &state)
		if name.Valid {
			reading.Rows = append(reading.Rows, sqlstore.Row{
				Name: name.String, Version: version.Int64, Token: token.Int64, Ends: queue.Time(ends.Int64), State: state,
			})
		}
		if err == nil && reading.ReadOnly {
			return sqlstore.ErrReadOnly
		}
		return err
	})
	return reading, err
}

// requireAutocommit guards the first read, and so every write. Without autocommit
// a grant would be acknowledged and then rolled back.
func (d *database) requireAutocommit(ctx context.Context) error {
	if d.autocommitSeen.Load() {
		return nil
	}
	var on bool
	if err := d.query(ctx, "SELECT @@autocommit", func(rows *sql.Rows) error { return rows.Scan(&on) }); err != nil {
		return err
	}
	if !on {
		return driver.Refuse(errors.New("the sessions of this MySQL pool have autocommit off: give the store a pool with autocommit=1"))
	}
	d.autocommitSeen.Store(true)
	return nil
}

func (d *database) Sweep(ctx context.Context, cutoff queue.Time, floor int64, limit int) (int, error) {
	// A plain read finds the rows, because a DELETE would lock all that it passed.
	idle := fmt.Sprintf("parked_until <= %[1]d AND ends <= %[1]d AND token <= %d AND name <> X''", cutoff, floor)
	var names []string
	err := d.query(ctx, fmt.Sprintf("SELECT name FROM %s WHERE %s LIMIT %d", d.quotedTable(), idle, limit), func(rows *sql.Rows) error {
		names = append(names, "")
		return rows.Scan(&names[len(names)-1])
	})
	if err != nil {
		return 0, err
	}
	// The NULL makes a statement of an empty list, which still tests the right to delete.
	list := strings.TrimPrefix(hexList(names)+",NULL", ",")
	result, err := d.exec(ctx, fmt.Sprintf("DELETE %[1]s FROM %[1]s FORCE INDEX (PRIMARY) WHERE name IN (%s) AND %s", d.quotedTable(), list, idle))
	if err != nil {
		return 0, err
	}
	deleted, err := result.RowsAffected()
	return int(deleted), err
}

func (d *database) Listen(context.Context, func(), func(string)) error { return sqlstore.ErrNoPush }

func (d *database) Close() error {
	if d.ownsPool {
		return d.pool.Close()
	}
	return nil
}

func (d *database) exec(ctx context.Context, statement string) (sql.Result, error) {
	result, err := d.pool.ExecContext(ctx, statement)
	return result, d.explain(err)
}

// query calls scan for each row. If that finds the server read-only, the
// connection is dropped: after a failover a new one can reach the new primary.
func (d *database) query(ctx context.Context, query string, scan func(*sql.Rows) error) error {
	conn, err := d.pool.Conn(ctx)
	if err != nil {
		return d.explain(err)
	}
	defer conn.Close()
	err = scanAll(ctx, conn, query, scan)
	if errors.Is(err, sqlstore.ErrReadOnly) {
		_ = conn.Raw(func(any) error { return sqldriver.ErrBadConn })
		return err
	}
	return d.explain(err)
}

func scanAll(ctx context.Context, conn *sql.Conn, query string, scan func(*sql.Rows) error) error {
	rows, err := conn.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

func hexList(names []string) string {
	literals := make([]string, len(names))
	for i, name := range names {
		literals[i] = fmt.Sprintf("X'%x'", name)
	}
	return strings.Join(literals, ",")
}
