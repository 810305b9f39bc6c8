//go:build unix

// Package storetest has what the tests of several stores share.
package storetest

import (
	"net/url"
	"strings"
	"testing"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/drivertest"
	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
)

// Space returns the space at a URL. If that names one server, its traffic can be counted.
func Space(storeURL string, open func(t *testing.T, url string) driver.Store, size func(*testing.T) int) drivertest.Space {
	space := drivertest.Space{Open: func(t *testing.T) driver.Store { return open(t, storeURL) }, Size: size}
	if u, err := url.Parse(storeURL); err == nil && !strings.Contains(u.Host, ",") && !strings.Contains(u.Scheme, "+") {
		space.Metered = func(t *testing.T) (func(*testing.T) driver.Store, func() drivertest.Traffic) {
			proxy := testserver.NewProxy(t, u.Host)
			return func(t *testing.T) driver.Store { return open(t, strings.Replace(storeURL, u.Host, proxy.Addr, 1)) },
				func() drivertest.Traffic { return drivertest.Traffic{Requests: proxy.Requests(), Bytes: proxy.Bytes()} }
		}
	}
	return space
}
