//go:build unix

package mongostore

import (
	"testing"

	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
	"github.com/holdfast-lock/holdfast/store/internal/storetest"
)

func TestConformance(t *testing.T) {
	m := testserver.StartMongo(t, 3)
	storetest.Conformance(t, "", func(word string) string { return m.URL() + "?collection=" + word }, m.Documents)
}
