package mysqlstore

import (
	"errors"

	"github.com/holdfast-lock/holdfast/driver"
)

// A statement brings the settings that it needs, since a pool that is not ours may
// have any. Only MariaDB reads a comment that starts with M!, and only MySQL reads
// SET_VAR and a comment for a version from 5.7 on.

// A limits is settings for one statement, in MariaDB's words and in MySQL's.
type limits struct{ mariaDB, mySQL string }

var (
	// oneRowEach is for a write. Its wait for a row is [sqltable.RowLockWait], and
	// that for the table is the least that the server allows.
	oneRowEach = limits{"lock_wait_timeout=0,innodb_lock_wait_timeout=1", "SET_VAR(lock_wait_timeout=1)"}
	// anySize also lifts the limits on how many rows a statement may look at.
	anySize = limits{
		oneRowEach.mariaDB + ",sql_big_selects=1,sql_safe_updates=0",
		oneRowEach.mySQL + " SET_VAR(sql_big_selects=1) SET_VAR(sql_safe_updates=0)",
	}
)

// begin returns the start of a statement, up to and including its first word.
func begin(verb string, l limits) string {
	return "/*M! SET STATEMENT " + l.mariaDB + " FOR */ " + verb + " /*+ " + l.mySQL + " */ "
}

// The bits of sessionState.
const (
	serverReadOnly = 1 << iota
	engineReadOnly
	noAutocommit
	// The others are quirks, which the store allows for.
	staysInTransaction // completion_type opens a transaction as the pool's owner ends one
	readsUncommitted
)

const (
	// readOnly is needed because an administrator's writes succeed on a replica. The
	// variable is a number or, in later MariaDB, a word.
	readOnly = "(CONCAT(@@read_only) NOT IN ('0','OFF'))"
	// mayWrite is part of every write's condition. Without autocommit a grant would
	// be acknowledged and then rolled back.
	mayWrite = "@@autocommit AND NOT " + readOnly

	unusable     = readOnly + "|(@@innodb_read_only<>0)<<1|(@@autocommit=0)<<2"
	sessionState = unusable + "|(CONCAT(@@completion_type)='CHAIN'/*M! OR @@in_transaction*/)<<3" +
		"/*M! |(@@tx_isolation='READ-UNCOMMITTED')<<4*//*!50720 |(@@transaction_isolation='READ-UNCOMMITTED')<<4*/"
)

var errNoAutocommit = driver.Refuse(errors.New("the sessions of this MySQL pool have autocommit off: give the store a pool with autocommit=1"))
