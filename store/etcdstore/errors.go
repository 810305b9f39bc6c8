package etcdstore

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-lock/holdfast/driver"
)

var errClosed = driver.Refuse(errors.New("the etcd store is closed"))

const (
	spaceRemedy   = "run etcdctl compact, defrag and alarm disarm, and set --auto-compaction-retention"
	corruptRemedy = "replace the damaged member, then run etcdctl alarm disarm"
)

// explain adds the cause and the remedy, and marks what a retry cannot cure.
func explain(err error, location, prefix string) error {
	say := func(what string) error { return fmt.Errorf("etcd at %s %s (%w)", location, what, err) }
	is := func(target error) bool { return errors.Is(err, target) }
	has := func(text string) bool { return strings.Contains(err.Error(), text) }
	switch {
	case driver.IsRefusal(err), driver.IsOverload(err), is(context.Canceled):
		return err
	case is(rpctypes.ErrAuthFailed):
		return driver.Refuse(say("refused the user name or password: correct them in the store URL"))
	case is(rpctypes.ErrUserEmpty):
		return driver.Refuse(say("requires a user: write etcd://user:password@host, or give tls_cert and tls_key"))
	case is(rpctypes.ErrPermissionDenied):
		return driver.Refuse(say(fmt.Sprintf("denies this user the keys: run etcdctl role grant-permission ROLE --prefix=true readwrite %q", prefix)))
	case is(rpctypes.ErrNoSpace):
		return driver.RefuseForNow(say("is full and has raised its NOSPACE alarm: " + spaceRemedy))
	case is(rpctypes.ErrCorrupt):
		return driver.Refuse(say("has raised its CORRUPT alarm: " + corruptRemedy))
	case is(rpctypes.ErrTooManyOps), is(rpctypes.ErrRequestTooLarge):
		return driver.Refuse(say("limits requests too tightly: leave --max-txn-ops and --max-request-bytes at their defaults or above"))
	case is(rpctypes.ErrNoLeader):
		return say("has no leader: if that lasts, start the missing members or repair the network between them")
	case is(context.DeadlineExceeded), is(rpctypes.ErrTimeout), status.Code(err) == codes.DeadlineExceeded:
		return say("did not answer in time: check that it runs, has a quorum and has a disk that keeps up")
	case status.Code(err) != codes.Unavailable:
		return fmt.Errorf("etcd at %s: %w", location, err)
	case has("x509:"):
		return driver.Refuse(say("has a certificate that cannot be verified: check tls_ca and tls_server_name"))
	case has("remote error: tls:"):
		return driver.Refuse(say("refused the TLS connection: check tls_cert and tls_key"))
	case has("connection refused"), has("no such host"):
		return say("cannot be reached: check the address and that it runs")
	default:
		return say("cannot be reached: check that it runs, and that the URL has the TLS parameters that it needs and no others")
	}
}
