//go:build unix

package mongostore

import (
	"testing"

	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
	"github.com/holdfast-lock/holdfast/store/internal/storetest"
)

// On a busy machine three members take seconds over a write. The fault harness has three.
func TestConformance(t *testing.T) {
	m := testserver.StartMongo(t, 1)
	storetest.Conformance(t, "", func(word string) string { return m.URL() + "?collection=" + word }, m.Documents)
}
