package mysqlstore

import (
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/store/internal/sqltable"
	"github.com/holdfast-lock/holdfast/store/internal/storetls"
	"github.com/holdfast-lock/holdfast/store/internal/storeurl"
)

// A target is what a store URL names.
type target struct {
	config *mysql.Config
	table  sqltable.Table
}

func parseURL(raw string) (target, error) {
	u, err := storeurl.Parse(raw)
	if err != nil {
		return target{}, err
	}
	if u.Scheme != "mysql" {
		return target{}, driver.Invalidf("a MySQL store URL starts with mysql://")
	}
	config := mysql.NewConfig()
	config.User, config.Passwd, config.DBName = u.User, u.Password, strings.TrimPrefix(u.Path, "/")
	config.Logger = &mysql.NopLogger{}
	config.Params = map[string]string{
		"autocommit": "1", "completion_type": "0", "character_set_results": "utf8mb4",
		// MySQL cannot set this for one statement. See sqltable.RowLockWait.
		"innodb_lock_wait_timeout": "1",
		// A prepared statement's bytes travel as text, which the server converts
		// between these two and, in one mode, turns into NULL if it is empty.
		"character_set_client": "utf8mb4", "character_set_connection": "utf8mb4", "sql_mode": "TRADITIONAL",
	}

	if socket := u.Params.String("socket", ""); socket != "" {
		config.Net, config.Addr = "unix", socket
		if host := strings.Join(u.Hosts, ","); host != "" && host != "localhost" {
			return target{}, driver.Invalidf("the store URL has both a host and a socket: write mysql://user@/database?socket=PATH")
		}
	} else {
		if len(u.Hosts) > 0 && strings.HasPrefix(u.Hosts[0], "tcp(") {
			return target{}, driver.Invalidf("the store URL has its host in the form tcp(host): write mysql://user:password@host:3306/database")
		}
		config.Net = "tcp"
		if config.Addr, err = u.Addr(3306); err != nil {
			return target{}, err
		}
	}
	if config.DBName == "" || strings.Contains(config.DBName, "/") {
		return target{}, driver.Invalidf("the store URL must name one database: write mysql://user:password@host:3306/database")
	}
	config.TLS = storetls.Config(u.Params, false)
	table, err := sqltable.ParseTable(u.Params.String("table", ""))
	if err != nil {
		return target{}, err
	}
	return target{config: config, table: table}, u.Params.Err()
}
