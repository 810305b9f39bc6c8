//go:build unix

package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/holdfast-lock/holdfast/internal/app/daemon"
	"github.com/holdfast-lock/holdfast/internal/app/guard"
	"github.com/holdfast-lock/holdfast/internal/http/admission"
)

type guardFlags struct {
	daemonFlags
	configFile, upstream, admin string
	check                       bool
	maxBody                     guard.Size

	routeFlags                 *pflag.FlagSet
	route                      guard.RouteConfig
	maxWork, once, idempotency durationFlag
}

func (a *app) guardCommand() *cobra.Command {
	f := &guardFlags{maxBody: admission.DefaultMaxBody, maxWork: durationFlag(guard.DefaultMaxWork)}
	cmd := &cobra.Command{
		Use:   "guard",
		Short: "Lock requests in front of an unchanged web application",
		Long: `Run a reverse proxy that lets one request with each lock name through at a time.
Another gets 429, at once or after --wait. Other routes pass through untouched.

A name is text with placeholders: {param:KEY} from the query or a form, multipart or JSON body,
{path:KEY} for a {KEY} segment of the route, {header:KEY} and {cookie:KEY}. Values are trimmed and
made lower case, and secrets are hashed. The application gets the Holdfast-Token header.`,
		Example: `  holdfast guard --listen 127.0.0.1:8080 --upstream http://127.0.0.1:9000 \
      --route 'POST /redeem.php' --name 'coupon:{param:code}' --wait 2s
  holdfast guard --config guard.yaml --check`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := f.config(cmd)
			if err != nil {
				return err
			}
			g, err := guard.New(config)
			switch {
			case err != nil:
				return f.inFile(err)
			case f.check:
				return printLine(fmt.Sprintf("the configuration is valid, with %d guarded route(s)", len(config.Routes)))
			}
			return f.run(cmd.Context(), a.open, func(r running) error { return serveGuard(r, g, config) })
		},
	}
	f.register(cmd, "127.0.0.1:8080")
	flags := cmd.Flags()
	flags.StringVar(&f.configFile, "config", "", "read routes and settings from this YAML `FILE`")
	flags.BoolVar(&f.check, "check", false, "check the configuration and exit")
	flags.StringVar(&f.upstream, "upstream", "", "the application's `URL`")
	flags.StringVar(&f.admin, "admin", "", "serve /metrics and /healthz on this `ADDRESS`")
	flags.Var(&f.maxBody, "max-body", "the largest body of a guarded request")

	route := pflag.NewFlagSet("route", pflag.ContinueOnError)
	route.Var(singleFlag{&f.route.Route}, "route", "the `ROUTE` to guard, such as 'POST /redeem.php'")
	route.Var(singleFlag{&f.route.Name}, "name", "the lock's name, a `TEMPLATE` such as 'coupon:{param:code}'")
	route.Var((*durationFlag)(&f.route.Wait), "wait", "let a request wait this long for its turn")
	route.Var(&f.maxWork, "max-work", "how long the application can work on a request")
	route.Var(&f.once, "once", "answer 409 for this long after a request has succeeded")
	route.Var(&f.idempotency, "idempotency", "replay the response to a repeated Idempotency-Key for this long")
	route.BoolVar(&f.route.KeyOptional, "key-optional", false, "with --idempotency: pass on a request that has no key")
	route.BoolVar(&f.route.Rerun, "rerun", false, "let a request run again after an unknown outcome")
	route.BoolVar(&f.route.Exact, "exact", false, "take values as they are, with no folding")
	route.StringVar(&f.route.Allow, "allow", "", "`CHARACTERS` that values may have beside letters, digits and -_.@+")
	route.StringVar(&f.route.OtherMethods, "other-methods", "", "`guard`, refuse or pass the route's path under other methods")
	route.IntSliceVar(&f.route.SuccessStatus, "success-status", nil, "the `STATUSES` that mean success (default all below 400)")
	route.StringVar(&f.route.SuccessBody, "success-body", "", "a `TEXT` that every successful response has")
	route.StringVar(&f.route.FailureBody, "failure-body", "", "a `TEXT` that only failed responses have")
	flags.AddFlagSet(route)
	f.routeFlags = route
	return cmd
}

// singleFlag refuses a repeat, which would leave the first route unguarded.
type singleFlag struct{ text *string }

func (s singleFlag) Type() string   { return "string" }
func (s singleFlag) String() string { return *s.text }

func (s singleFlag) Set(text string) error {
	if *s.text != "" {
		return errors.New("it can be given only once: list several routes in a --config file")
	}
	*s.text = text
	return nil
}

func (f *guardFlags) inFile(err error) error {
	if f.configFile == "" {
		return err
	}
	return exitWith(exitUsage, fmt.Errorf("%s: %w", f.configFile, err))
}

// config merges the file and the flags, which win.
func (f *guardFlags) config(cmd *cobra.Command) (config guard.Config, err error) {
	if f.configFile != "" {
		file, err := os.Open(f.configFile)
		if err != nil {
			return config, err
		}
		defer file.Close()
		if config, err = guard.ReadConfig(file); err != nil {
			return config, f.inFile(err)
		}
	}
	given := cmd.Flags().Changed
	if given("listen") || config.Listen == "" {
		config.Listen = f.listen
	}
	if given("max-body") {
		config.MaxBody = f.maxBody
	}
	if given("max-waiters") {
		config.MaxWaiters = int(f.maxWaiters)
	}
	if given("max-waiters-per-name") {
		config.MaxWaitersPerName = int(f.maxWaitersPerName)
	}
	config.Upstream, config.Admin = cmp.Or(f.upstream, config.Upstream), cmp.Or(f.admin, config.Admin)

	hasRoute := false
	f.routeFlags.VisitAll(func(flag *pflag.Flag) { hasRoute = hasRoute || flag.Changed })
	if hasRoute && f.configFile != "" {
		return config, errors.New("with --config, routes and their settings belong in the file")
	}
	if hasRoute {
		f.route.MaxWork = (*guard.Duration)(&f.maxWork)
		if given("once") {
			f.route.Once = (*guard.Duration)(&f.once)
		}
		if given("idempotency") {
			f.route.Idempotency = (*guard.Duration)(&f.idempotency)
		}
		config.Routes = []guard.RouteConfig{f.route}
	}

	if config.Listen, err = daemon.Address(config.Listen); err == nil && config.Admin != "" {
		config.Admin, err = daemon.Address(config.Admin)
	}
	return config, err
}

func serveGuard(r running, g *guard.Guard, config guard.Config) error {
	proxy, err := g.Handler(r.ctx, r.client, r.logger)
	if err != nil {
		return err
	}
	listener, err := r.listen("requests", config.Listen)
	if err != nil {
		return err
	}
	sites := []daemon.Site{{Listener: listener, Handler: proxy}}
	if config.Admin != "" {
		if listener, err = r.listen("metrics and health", config.Admin); err != nil {
			return err
		}
		admin := http.NewServeMux()
		admin.Handle("GET /metrics", r.metrics)
		admin.Handle("GET /healthz", daemon.Health(r.client))
		sites = append(sites, daemon.Site{Listener: listener, Handler: admin})
	}
	const timeToRelease = 10 * time.Second
	return r.serve(g.LongestRequest()+timeToRelease, sites...)
}
