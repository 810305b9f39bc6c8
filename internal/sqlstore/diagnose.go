package sqlstore

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"github.com/holdfast-lock/holdfast/driver"
)

// Diagnose implements [driver.Store]. It creates the table if that is missing.
func (s *Store) Diagnose(ctx context.Context) (driver.Report, error) {
	ctx, cancel := s.bind(ctx)
	defer cancel()
	refusal := s.rehearse(ctx)
	if refusal != nil && !driver.IsRefusal(refusal) {
		return driver.Report{}, refusal
	}
	report, err := s.db.Diagnose(ctx)
	if err != nil {
		return driver.Report{}, err
	}
	report.Limits = append(report.Limits,
		"A failover to a replica that is behind can forget a grant or a run-once record.",
		"Leases run on the server's wall clock, so setting it forward ends them early.")
	if refusal != nil {
		report.Findings = append(report.Findings, driver.Finding{
			Danger: true, Problem: "The database refuses a statement that Holdfast needs.", Remedy: refusal.Error(),
		})
	}
	return report, nil
}

// rehearse runs each kind of statement, with conditions that never hold. Nothing
// else would show that the sweeper lacks its rights.
func (s *Store) rehearse(ctx context.Context) error {
	if _, err := s.readRows(ctx, nil); err != nil {
		return err
	}
	if _, err := s.writeRows(ctx, []Write{replacement(Row{Name: FloorName}, moment{})}); err != nil {
		return err
	}
	_, err := s.db.Sweep(ctx, -1, -1, 1)
	return err
}

// ExplainConnection adds the remedy to an error that is not the server's answer.
func ExplainConnection(server string, err error) error {
	var dial *net.OpError
	switch {
	case errors.Is(err, context.Canceled):
		return err
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return driver.Refuse(fmt.Errorf("the certificate of %s is not trusted; name its authority in the URL, and use the host that it is for: %w", server, err))
	case errors.As(err, &dial) && dial.Op == "dial", errors.As(err, new(*net.DNSError)):
		return fmt.Errorf("cannot reach %s; check the host and port, and that it is running: %w", server, err)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s did not answer; check its load, the network and that the pool has a free connection: %w", server, err)
	default:
		return fmt.Errorf("the connection to %s failed: %w", server, err)
	}
}
