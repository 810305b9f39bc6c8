// Package daemon has what the guard and the lock server share: listening, timeouts,
// draining, metrics and the health check.
package daemon

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Address completes an address as people type it. A port alone means loopback.
func Address(text string) (string, error) {
	text = strings.TrimSpace(text)
	typed := text
	if !strings.Contains(text, ":") {
		text = "127.0.0.1:" + text
	}
	_, port, err := net.SplitHostPort(text)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return "", fmt.Errorf("%q is not an address to listen on: write host:port, such as 127.0.0.1:8080", typed)
	}
	return text, nil
}

// A Site is a handler on a port.
type Site struct {
	Listener net.Listener // from Listen
	Handler  http.Handler
	TLS      *tls.Config // nil for plain HTTP
	Capacity Capacity
}

// Serve serves until ctx ends. It then accepts no more connections, and waits up
// to drainTime for the requests in progress.
func Serve(ctx context.Context, logger *slog.Logger, drainTime func() time.Duration, sites ...Site) error {
	failed := make(chan error, len(sites))
	var servers []*http.Server
	for _, site := range sites {
		// There is no limit on a whole request, which may be a stream or a long wait.
		server := &http.Server{
			Handler: site.Handler, TLSConfig: site.TLS, ConnContext: withConn,
			ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
			ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
		}
		servers = append(servers, server)
		listener := newListener(site.Listener, server, site.Capacity.Connections)
		go func() {
			if site.TLS != nil {
				failed <- server.ServeTLS(listener, "", "")
			} else {
				failed <- server.Serve(listener)
			}
		}()
	}

	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	drain := drainTime()
	logger.Info("draining", "at_most", drain.String())
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drain)
	defer cancel()
	for _, server := range servers {
		if server.Shutdown(draining) != nil {
			logger.Warn("cutting off the requests that are still running")
			_ = server.Close()
		}
	}
	return err
}
