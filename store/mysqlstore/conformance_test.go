//go:build unix

package mysqlstore

import (
	"testing"

	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
	"github.com/holdfast-lock/holdfast/store/internal/sqltable/sqltest"
)

func start(t *testing.T, args ...string) (*testserver.MySQL, sqltest.Server) {
	m := testserver.StartMySQL(t, args...)
	return m, sqltest.Server{URL: m.URL(), SQL: func(statements string) string { return m.SQL("USE holdfast; " + statements) }}
}

func TestConformance(t *testing.T) {
	_, server := start(t)
	sqltest.Conformance(t, server)
}
