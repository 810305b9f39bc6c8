package holdfast

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/url"
	"slices"
	"syscall"
)

// leavesDoubt reports whether an error of run-once work may have come after a
// request took effect. Of several joined errors, one such is enough.
func leavesDoubt(err error) bool {
	switch e := err.(type) { //nolint:errorlint // the outermost known type on each branch decides
	case nil:
		return false
	case *net.OpError, *net.DNSError:
		return !failedToConnect(e)
	case *url.Error:
		// An HTTP client has no types for a reply that is missing or malformed, so
		// whatever is not known to precede the request counts.
		return leavesDoubt(e.Err) || errors.Is(e.Err, io.EOF) || (isWebURL(e.URL) && !failedToConnect(e.Err))
	case interface{ Unwrap() []error }:
		return slices.ContainsFunc(e.Unwrap(), leavesDoubt)
	}
	if timeout, ok := err.(interface{ Timeout() bool }); ok && timeout.Timeout() && !failedToConnect(err) {
		return true
	}
	if inner := errors.Unwrap(err); inner != nil {
		return leavesDoubt(inner)
	}
	return slices.ContainsFunc(interruptions, func(known error) bool { return errors.Is(err, known) })
}

// interruptions include the EOF of a response whose body is cut short. A plain EOF is
// how every reader ends, and says nothing of the network.
var interruptions = []error{
	context.Canceled, context.DeadlineExceeded, io.ErrUnexpectedEOF, net.ErrClosed,
	syscall.ECONNRESET, syscall.ECONNABORTED, syscall.EPIPE,
}

func failedToConnect(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op == "dial" || op.Op == "proxyconnect" || op.Op == "socks connect"
	}
	return errors.As(err, new(*net.DNSError)) || errors.As(err, new(*tls.CertificateVerificationError))
}

// isWebURL is false for a URL to which no request can have been sent.
func isWebURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}
