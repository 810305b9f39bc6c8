package driver

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
)

// An Opener opens the store that a URL names. It checks the whole URL before it
// touches the store, and reports a bad one with [Invalidf]. It then makes sure
// that the store answers and accepts the credentials. The context bounds only
// the opening. After an error the store means nothing.
type Opener func(ctx context.Context, url string) (Store, error)

var registry = struct {
	sync.Mutex
	openers map[string]Opener
}{openers: map[string]Opener{}}

// Register makes a lower-case URL scheme known to holdfast.Open. Stores call it
// from init. It panics if the scheme is taken.
func Register(scheme string, open Opener) {
	registry.Lock()
	defer registry.Unlock()
	if _, taken := registry.openers[scheme]; taken {
		panic("holdfast: two stores register the scheme " + scheme)
	}
	registry.openers[scheme] = open
}

// Lookup returns the opener of a scheme, or nil.
func Lookup(scheme string) Opener {
	registry.Lock()
	defer registry.Unlock()
	return registry.openers[scheme]
}

// Schemes returns the registered schemes, sorted.
func Schemes() []string {
	registry.Lock()
	defer registry.Unlock()
	return slices.Sorted(maps.Keys(registry.openers))
}

// Scheme returns the lower-case scheme of a URL after [Normalize], or "" if it has none.
func Scheme(raw string) string {
	scheme, _, found := strings.Cut(Normalize(raw), ":")
	scheme = strings.ToLower(scheme)
	if !found || strings.Trim(scheme, "abcdefghijklmnopqrstuvwxyz0123456789+") != "" {
		return ""
	}
	return scheme
}
