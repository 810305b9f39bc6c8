package daemon

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/lockotel"
)

// Telemetry returns the options that make a client report to the log and to a registry of metrics.
func Telemetry(logger *slog.Logger) ([]holdfast.ClientOption, *prometheus.Registry, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	reader, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithoutScopeInfo(), exporter.WithoutTargetInfo())
	if err != nil {
		return nil, nil, err
	}
	metrics, err := lockotel.New(lockotel.Config{MeterProvider: metric.NewMeterProvider(metric.WithReader(reader))})
	if err != nil {
		return nil, nil, err
	}
	grants := holdfast.Observer{Acquired: func(ctx context.Context, e holdfast.AcquireEvent) {
		if e.Err == nil && logger.Enabled(ctx, slog.LevelDebug) {
			logger.DebugContext(ctx, "granted", "name", e.Name, "wait_seconds", time.Since(e.Start).Seconds())
		}
	}}
	return []holdfast.ClientOption{holdfast.WithLogger(logger), holdfast.WithObserver(metrics), holdfast.WithObserver(grants)}, registry, nil
}

// LogRefusals makes a client log each lock that it did not get.
func LogRefusals(logger *slog.Logger) holdfast.ClientOption {
	return holdfast.WithObserver(holdfast.Observer{Acquired: func(ctx context.Context, e holdfast.AcquireEvent) {
		switch {
		case errors.Is(e.Err, holdfast.ErrUnavailable), errors.Is(e.Err, holdfast.ErrUnknownOutcome):
			logger.WarnContext(ctx, "refused", "name", e.Name, "error", e.Err)
		case e.Err != nil:
			logger.InfoContext(ctx, "refused", "name", e.Name, "error", e.Err)
		}
	}})
}

// Metrics returns the handler of /metrics.
func Metrics(registry *prometheus.Registry) http.Handler {
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}
