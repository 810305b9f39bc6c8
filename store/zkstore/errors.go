package zkstore

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/store/internal/storetls"
)

var (
	errClosed = driver.Refuse(errors.New("the ZooKeeper store is closed"))
	// errReadAgain says that what was read of a name is out of date.
	errReadAgain = errors.New("the name has changed")
)

// isConflict reports whether a request certainly changed nothing, because
// someone else changed the name first.
func isConflict(err error) bool {
	return isAny(err, errReadAgain, zk.ErrNoNode, zk.ErrNodeExists, zk.ErrBadVersion, zk.ErrNotEmpty)
}

func isDisconnection(err error) bool {
	return isAny(err, zk.ErrNoServer, zk.ErrConnectionClosed, zk.ErrSessionExpired, zk.ErrSessionMoved)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// explain adds the cause and the remedy to an error of the client library.
func (s *Store) explain(err error) error {
	if isAny(err, zk.ErrNoAuth, zk.ErrAuthFailed, zk.ErrInvalidACL) {
		// ZooKeeper accepts any password, as one more identity that has no rights.
		return driver.Refuse(fmt.Errorf("ZooKeeper denies access to %s: check the user name and password, "+
			"and that the ACLs there let that user create, read, write and delete (%w)", s.root, err))
	}
	if !isDisconnection(err) && !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	cause := s.servers.lastFailure()
	switch _, untrusted := errors.AsType[*tls.CertificateVerificationError](cause); {
	case untrusted:
		return driver.Refuse(fmt.Errorf("ZooKeeper's certificate is not trusted: check tls_ca and tls_server_name (%w)", cause))
	case storetls.IsRefused(cause):
		return driver.Refuse(fmt.Errorf("ZooKeeper refused the TLS connection: check tls_cert and tls_key (%w)", cause))
	case driver.IsOverload(cause):
		return fmt.Errorf("ZooKeeper at %w: %w", cause, err)
	case cause != nil:
		return fmt.Errorf("cannot reach ZooKeeper: %s: %w", cause.Error(), err)
	default:
		return fmt.Errorf("ZooKeeper at %s did not answer: check the network, and that most of its members run: %w", s.conn.Server(), err)
	}
}
