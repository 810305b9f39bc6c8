//go:build unix

package kubestore

import (
	"testing"

	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
	"github.com/holdfast-lock/holdfast/store/internal/storetest"
)

func TestConformance(t *testing.T) {
	k := testserver.StartKubernetes(t)
	storetest.Conformance(t, k.Addr, func(word string) string { return k.URL() + "&prefix=" + word }, func(word string) int { return k.Leases(prefixLabel + "=" + word) })
}
