//go:build unix

package s3store

import (
	"testing"

	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
	"github.com/holdfast-lock/holdfast/store/internal/storetest"
)

func TestConformanceOnSeaweedFS(t *testing.T) {
	t.Parallel()
	a := testserver.StartSeaweedFS(t)
	storetest.Conformance(t, a.Addr, a.S3URL, a.Objects)
}
