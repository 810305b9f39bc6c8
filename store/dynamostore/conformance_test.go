//go:build unix

package dynamostore

import (
	"testing"

	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
	"github.com/holdfast-lock/holdfast/store/internal/storetest"
)

func TestConformance(t *testing.T) {
	a := testserver.StartMoto(t)
	storetest.Conformance(t, a.Addr, a.DynamoURL, a.Items)
}
