package sqltable

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
)

// Diagnose implements [driver.Store]. It creates the table if that is missing.
func (s *Store) Diagnose(ctx context.Context) (driver.Report, error) {
	ctx, cancel := s.bind(ctx)
	defer cancel()
	began := time.Now()
	refusal := s.rehearse(ctx)
	if refusal != nil && !driver.IsRefusal(refusal) {
		return driver.Report{}, s.db.Waits().explain(refusal, began)
	}
	report, err := s.db.Diagnose(ctx)
	if err != nil {
		return driver.Report{}, err
	}
	report.Limits = append(report.Limits,
		"A failover to a replica that is behind can forget a grant or a run-once record.",
		"Leases run on the server's wall clock, so setting it forward ends them early.")
	if refusal != nil {
		problem := "The database cannot run a statement that Holdfast needs."
		if errors.Is(refusal, ErrReadOnly) {
			problem = "The database is read-only, so no lock can be taken or renewed."
		}
		report.Findings = append(report.Findings, driver.Finding{Danger: true, Problem: problem, Remedy: refusal.Error()})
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
