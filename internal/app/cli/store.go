//go:build unix

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/driver"
	_ "github.com/holdfast-lock/holdfast/store/etcdstore" // each store registers its URL scheme
	"github.com/holdfast-lock/holdfast/store/filestore"
	_ "github.com/holdfast-lock/holdfast/store/memstore"
	_ "github.com/holdfast-lock/holdfast/store/redisstore"
	_ "github.com/holdfast-lock/holdfast/store/zkstore"
)

const storeVariable = "HOLDFAST_STORE"

// namedStore returns the URL that the user gave, or "".
func (a *app) namedStore() (string, error) {
	if !a.root.PersistentFlags().Changed("store") {
		return strings.TrimSpace(cmp.Or(a.configuredStore, os.Getenv(storeVariable))), nil
	}
	if strings.TrimSpace(a.storeURL) == "" {
		return "", errors.New("--store is empty: give a URL such as redis://host:6379, or leave the flag out")
	}
	return a.storeURL, nil
}

func (a *app) store() (string, error) {
	if named, err := a.namedStore(); named != "" || err != nil {
		return named, err
	}
	dir, err := filestore.DefaultDir()
	if err != nil {
		return "", fmt.Errorf("there is no default store, so name one with --store: %w", err)
	}
	return (&url.URL{Scheme: "file", Path: dir}).String(), nil
}

// open opens the store for a command that shares it with other processes.
func (a *app) open(ctx context.Context, opts ...holdfast.ClientOption) (*holdfast.Client, error) {
	if named, _ := a.namedStore(); driver.Scheme(named) == "mem" {
		return nil, errors.New("the memory store ends with this process, so it would lock nothing: use file:///some/directory or a server")
	}
	return a.openAny(ctx, opts...)
}

func (a *app) openAny(ctx context.Context, opts ...holdfast.ClientOption) (*holdfast.Client, error) {
	store, err := a.store()
	if err != nil {
		return nil, err
	}
	if a.storeTimeout == 0 {
		return nil, errors.New("--store-timeout must be more than 0, such as 5s")
	}
	logging.Disable() // go-redis would print to standard error what the errors already say
	return holdfast.Open(ctx, store, append(opts, holdfast.WithTimeout(time.Duration(a.storeTimeout)))...)
}

// withClient runs a short command against the store.
func (a *app) withClient(cmd *cobra.Command, run func(context.Context, *holdfast.Client) error) error {
	client, err := a.open(cmd.Context())
	if err != nil {
		return err
	}
	defer closeSoon(client)
	return run(cmd.Context(), client)
}
