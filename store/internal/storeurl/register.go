package storeurl

import (
	"context"

	"github.com/holdfast-lock/holdfast/driver"
)

// Register is [driver.Register] for an opener that returns its store's own type.
func Register[S driver.Store](open func(ctx context.Context, url string) (S, error), schemes ...string) {
	for _, scheme := range schemes {
		driver.Register(scheme, func(ctx context.Context, url string) (driver.Store, error) { return open(ctx, url) })
	}
}
