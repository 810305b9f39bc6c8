// Package sqltable keeps the records of package recordstore as the rows of one table.
// The packages mysqlstore and pgstore supply the statements, as a [Database].
//
// A row is saved with one autocommit statement, which takes effect only if the row is
// still what the client took it for and the server's clock is where the client took it
// to be. No transaction is ever open on a name, so a frozen client holds no row lock.
package sqltable

import (
	"context"
	"math"
	"strconv"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/queue"
)

// A Database runs the statements of one dialect on one table. Each statement
// commits by itself. The methods are safe for concurrent use.
type Database interface {
	// Read returns those of the named rows that exist.
	Read(ctx context.Context, names []string) (Reading, error)
	// ReadRange returns the first rows with from <= name < before, by name.
	ReadRange(ctx context.Context, from, before string, limit int) (Reading, error)
	// Write applies each of at most [recordstore.MaxBatch] writes whose condition holds, and
	// says exactly which those were. The writes have distinct names and are
	// sorted by them. Rows are locked in that order, which rules out deadlock.
	Write(ctx context.Context, writes []Write) (applied []bool, err error)
	// Sweep deletes up to limit rows, but never [recordstore.FloorName], in which Ends and
	// ParkedUntil are at most cutoff, and Token is at most floor.
	Sweep(ctx context.Context, cutoff queue.Time, floor int64, limit int) (deleted int, err error)
	// Delete is that of [recordstore.Backend]. See [ParseVersion].
	Delete(ctx context.Context, name, version string) error
	// CreateTable makes the table unless it exists, also if others do so at once.
	CreateTable(ctx context.Context) error
	// Listen calls ready and then hands wake each [Write.Wake] that any client
	// applies, until it fails. It returns [errors.ErrUnsupported] if it never can.
	Listen(ctx context.Context, ready func(), wake func(notice string)) error
	// Diagnose describes the server and its settings. The table may be missing.
	Diagnose(ctx context.Context) (driver.Report, error)
	// Waits returns the record of what the statements wait for.
	Waits() *Waits
	// HangUp returns [recordstore.Options.HangUp], which is nil for a pool of the user's.
	HangUp() func()
	// Close closes the connections that the Database opened.
	Close() error
}

// A Row is what the table holds for a name.
type Row struct {
	Name string
	// Version is random, positive and new with each write. A counter would
	// repeat itself after the row was deleted or a failover undid a write.
	Version int64
	// Token is at least every token ever given on the name while the row existed.
	Token int64
	// Ends is when the row falls vacant. From then on State means nothing.
	Ends  queue.Time
	State []byte
}

// ParseRow makes a row of columns in text form, with "" for NULL. A number that
// Holdfast cannot have written gives a row that is refused, never a vacant one.
func ParseRow(name, version, token, ends string, state []byte) Row {
	number := func(text string, otherwise int64) int64 {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return n
		}
		return otherwise
	}
	return Row{
		Name: name, Version: max(number(version, 0), 0), Token: number(token, math.MaxInt64),
		Ends: queue.Time(number(ends, math.MaxInt64)), State: state,
	}
}

// A Reading is rows of one instant.
type Reading struct {
	Rows []Row
	// Now is the server's time as the statement began.
	Now queue.Time
}

// A Write replaces a row, if the server's clock is between From and Until when
// the statement reaches that row.
type Write struct {
	Row
	// Replaces is the version that the row must have. Zero means that the row
	// must be absent, or have Ends <= From and Token < From.
	Replaces    int64
	From, Until queue.Time
	// ParkedUntil is indexed, and keeps a long-lived row out of the sweeper's
	// sight. It is 0 for an ordinary lease, whose writes so leave the index alone.
	ParkedUntil queue.Time
	// Wake is for other clients' [Database.Listen], or empty if none waits. It
	// consists of letters and digits.
	Wake string
}
