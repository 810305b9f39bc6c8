// Package s3store keeps locks as objects in Amazon S3, or in a server with its API that
// heeds conditional writes and deletes.
//
// Importing it registers URLs like s3://BUCKET/PREFIX?region=eu-west-1. To use a client that
// you already have, pass it to [New].
package s3store

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/store/internal/amazon"
	"github.com/holdfast-lock/holdfast/store/internal/remote"
	"github.com/holdfast-lock/holdfast/store/internal/storeurl"
	"github.com/holdfast-lock/holdfast/store/recordstore"
)

func init() { storeurl.Register(open, "s3") }

// A Store is a [driver.Store] in a bucket.
type Store struct{ *recordstore.Store }

// Options configure [New]. The zero value is the default.
type Options struct {
	// Prefix is the folder of the objects. The default is holdfast.
	Prefix string
}

// New returns a store over a client, and sends no request yet. The client's retries are not
// used, since a resent write would report its own success as a failed condition. With an
// endpoint of its own, the store first checks that the server heeds conditions.
func New(client *s3.Client, bucketName string, options Options) (*Store, error) {
	return newStore(client, bucketName, options, func() {})
}

func newStore(client *s3.Client, name string, options Options, hangUp func()) (*Store, error) {
	const longestPrefix = 512
	prefix := cmp.Or(strings.Trim(options.Prefix, "/"), "holdfast")
	switch {
	case client == nil:
		return nil, driver.Invalidf("s3store.New needs a client, and got nil")
	case name == "" || (strings.ContainsAny(name, ":, ") && !strings.HasPrefix(name, "arn:")):
		return nil, driver.Invalidf("the store needs one bucket's name: write s3://BUCKET/PREFIX, and any other server as ?endpoint=http://host:port")
	case len(prefix) > longestPrefix || slices.ContainsFunc(strings.Split(prefix, "/"), func(folder string) bool { return strings.Trim(folder, ".") == "" }):
		return nil, driver.Invalidf("the prefix %.64q must have at most %d bytes, and no folder that is empty or only dots", prefix, longestPrefix)
	}
	return &Store{recordstore.New(&bucket{client: client, name: name, prefix: prefix + "/", hangUp: hangUp}, recordstore.Options{
		ClockPrecision: remote.DatePrecision, MaxWaiters: 5000, MaxPoll: time.Second, SweepEvery: remote.SweepEvery, MaxRequests: amazon.MaxRequests,
		Unproven: client.Options().BaseEndpoint != nil,
	})}, nil
}

var aliases = storeurl.Aliases{
	"use_path_style": storeurl.As("path_style"), "force_path_style": storeurl.As("path_style"), "s3forcepathstyle": storeurl.As("path_style"),
}

func open(ctx context.Context, url string) (*Store, error) {
	u, err := storeurl.Parse(url)
	if err != nil {
		return nil, err
	}
	u.Params.Translate(aliases)
	_, chosen := u.Params.Lookup("path_style")
	prefix := path.Join(strings.Trim(u.Path, "/"), u.Params.String("prefix", ""))
	pathStyle := u.Params.Bool("path_style", false)
	config, err := amazon.Config(ctx, u)
	if err != nil {
		return nil, err
	}
	config.Region = cmp.Or(config.Region, "us-east-1") // a bucket elsewhere answers with its region
	client := s3.NewFromConfig(config, func(o *s3.Options) { o.UsePathStyle = pathStyle || (!chosen && o.BaseEndpoint != nil) })
	s, err := newStore(client, strings.Join(u.Hosts, ","), Options{Prefix: prefix}, amazon.Closer(config))
	if err != nil {
		return nil, err
	}
	return s, remote.Greet(ctx, s.Store, client.Options().BaseEndpoint != nil)
}
