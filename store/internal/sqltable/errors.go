package sqltable

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/holdfast-lock/holdfast/driver"
)

// The kinds of error that a store acts on. A [Database] attaches them with [Mark].
var (
	// ErrNoTable means that the table does not exist.
	ErrNoTable = errors.New("no such table")
	// ErrCollided means that the server undid the statement because of a
	// concurrent one, and a repeat is likely to work.
	ErrCollided = errors.New("statement collided with another")
	// ErrLocked means that the server undid the statement because another session
	// has locked the table or, if that took [RowLockWait], perhaps just a row.
	ErrLocked = errors.New("table or row is locked")
	// ErrReadOnly means that the server takes no writes. It is the answer to reads
	// too, since a replica can be behind.
	ErrReadOnly = errors.New("server is read-only")
)

// Mark returns an error that reads as err and also matches kind.
func Mark(err, kind error) error { return marked{err, kind} }

type marked struct {
	error
	kind error
}

func (m marked) Unwrap() []error { return []error{m.error, m.kind} }

// ReadOnly returns the refusal of a server that takes no writes, for a reason.
func ReadOnly(server string, reason error) error {
	return driver.RefuseForNow(Mark(fmt.Errorf("%s is read-only, as a replica is; point the store at the primary: %w", server, reason), ErrReadOnly))
}

// TooManyConnections returns the error of a server that takes no further connection for now.
func TooManyConnections(server string, reason error) error {
	return driver.Overloaded(fmt.Errorf("%s has too many connections: %w", server, reason))
}

// ExplainConnection adds the remedy to an error that is not the server's answer.
func ExplainConnection(server string, err error) error {
	failed, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, context.Canceled):
		return err
	case errors.As(err, new(*tls.CertificateVerificationError)), errors.As(err, new(x509.UnknownAuthorityError)), errors.As(err, new(x509.CertificateInvalidError)):
		return driver.Refuse(fmt.Errorf("the certificate of %s is not trusted; name its authority in the URL, and use the host that it is for: %w", server, err))
	case failed != nil && failed.Op == "remote error" && strings.Contains(failed.Error(), "certificate"):
		return driver.Refuse(fmt.Errorf("%s does not accept this client's certificate; name one that it trusts in the URL: %w", server, err))
	case failed != nil && failed.Op == "dial", errors.As(err, new(*net.DNSError)):
		return fmt.Errorf("cannot reach %s; check the host and port, and that it is running: %w", server, err)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s did not answer; check its load and the network: %w", server, err)
	default:
		return fmt.Errorf("the connection to %s failed: %w", server, err)
	}
}
