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

// Telemetry returns the options that make a client report to the log and to a
// handler for /metrics.
func Telemetry(logger *slog.Logger) ([]holdfast.ClientOption, http.Handler, error) {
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
	logs := holdfast.Observer{Acquired: func(ctx context.Context, e holdfast.AcquireEvent) {
		switch {
		case e.Err == nil:
			logger.DebugContext(ctx, "granted", "name", e.Name, "wait_seconds", time.Since(e.Start).Seconds())
		case errors.Is(e.Err, holdfast.ErrUnavailable), errors.Is(e.Err, holdfast.ErrUnknownOutcome):
			logger.WarnContext(ctx, "refused", "name", e.Name, "error", e.Err)
		default:
			logger.InfoContext(ctx, "refused", "name", e.Name, "error", e.Err)
		}
	}}
	opts := []holdfast.ClientOption{holdfast.WithLogger(logger), holdfast.WithObserver(metrics), holdfast.WithObserver(logs)}
	return opts, promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), nil
}
