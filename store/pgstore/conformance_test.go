//go:build unix

package pgstore

import (
	"testing"

	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
	"github.com/holdfast-lock/holdfast/store/internal/sqltable/sqltest"
)

func start(t *testing.T, args ...string) (*testserver.Postgres, sqltest.Server) {
	p := testserver.StartPostgres(t, args...)
	return p, sqltest.Server{URL: p.URL(), SQL: p.SQL}
}

func TestConformance(t *testing.T) {
	_, server := start(t)
	sqltest.Conformance(t, server)
}

func TestConformanceThroughPgBouncer(t *testing.T) {
	p, server := start(t)
	server.URL = testserver.StartPgBouncer(t, p).URL()
	sqltest.Conformance(t, server)
	sqltest.WantFindings(t, server.URL, "through a pooler")
}
