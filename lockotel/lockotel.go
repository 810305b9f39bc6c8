// Package lockotel reports what a Holdfast client does as OpenTelemetry metrics and
// spans.
//
//	holdfast.wait.duration  histogram, s  by holdfast.mode and holdfast.result
//	holdfast.hold.duration  histogram, s  by holdfast.mode
//	holdfast.busy           counter       by holdfast.mode
//	holdfast.lost           counter       by holdfast.mode
//	holdfast.store.errors   counter       by holdfast.op
//
// The spans are holdfast.acquire and holdfast.hold, children of the span that asked
// for the lock. Only spans carry the lock's name, as holdfast.name, since names are
// unbounded in number.
package lockotel

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast-lock/holdfast"
)

const scope = "github.com/holdfast-lock/holdfast/lockotel"

// Config says where telemetry goes. A nil provider means the global one.
type Config struct {
	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider
}

type instruments struct {
	tracer                  trace.Tracer
	wait, hold              metric.Float64Histogram
	busy, lost, storeErrors metric.Int64Counter
}

// New returns an observer for [holdfast.WithObserver].
func New(config Config) (holdfast.Observer, error) {
	if config.MeterProvider == nil {
		config.MeterProvider = otel.GetMeterProvider()
	}
	if config.TracerProvider == nil {
		config.TracerProvider = otel.GetTracerProvider()
	}
	meter := config.MeterProvider.Meter(scope)
	var errs []error
	histogram := func(name, description string) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithDescription(description), metric.WithUnit("s"),
			metric.WithExplicitBucketBoundaries(0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10, 60, 600))
		errs = append(errs, err)
		return h
	}
	counter := func(name, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithDescription(description))
		errs = append(errs, err)
		return c
	}
	i := &instruments{
		tracer:      config.TracerProvider.Tracer(scope),
		wait:        histogram("holdfast.wait.duration", "Time from asking for a lock to the answer."),
		hold:        histogram("holdfast.hold.duration", "Time from a grant to the end of its lease."),
		busy:        counter("holdfast.busy", "Requests for a lock that found it busy."),
		lost:        counter("holdfast.lost", "Leases that ended before they were released."),
		storeErrors: counter("holdfast.store.errors", "Requests to the store that failed."),
	}
	i.startAtZero()
	return holdfast.Observer{Acquired: i.acquired, Ended: i.ended, StoreFailed: i.storeFailed}, errors.Join(errs...)
}

// startAtZero lets an alert see a counter's first rise.
func (i *instruments) startAtZero() {
	ctx := context.Background()
	for _, mode := range []holdfast.Mode{holdfast.ModeExclusive, holdfast.ModeShared, holdfast.ModeCounted} {
		i.busy.Add(ctx, 0, metric.WithAttributes(modeOf(mode)))
		i.lost.Add(ctx, 0, metric.WithAttributes(modeOf(mode)))
	}
	for _, op := range []string{"join", "renew", "leave", "watch", "inspect", "list", "break", "forget", "diagnose", "ping"} {
		i.storeErrors.Add(ctx, 0, metric.WithAttributes(attribute.String("holdfast.op", op)))
	}
}

func (i *instruments) acquired(ctx context.Context, e holdfast.AcquireEvent) {
	mode, result := modeOf(e.Mode), attribute.String("holdfast.result", resultOf(e.Err))
	i.wait.Record(ctx, time.Since(e.Start).Seconds(), metric.WithAttributes(mode, result))
	if errors.Is(e.Err, holdfast.ErrBusy) {
		i.busy.Add(ctx, 1, metric.WithAttributes(mode))
	}
	var fault error // busy and done are answers, not faults
	if errors.Is(e.Err, holdfast.ErrUnavailable) || errors.Is(e.Err, holdfast.ErrInvalid) {
		fault = e.Err
	}
	i.span(ctx, "holdfast.acquire", e.Start, fault, attribute.String("holdfast.name", e.Name), mode, result)
}

func (i *instruments) ended(ctx context.Context, e holdfast.EndEvent) {
	mode := modeOf(e.Mode)
	if !e.ByHandle {
		i.hold.Record(ctx, time.Since(e.Granted).Seconds(), metric.WithAttributes(mode))
	}
	if e.Err != nil {
		i.lost.Add(ctx, 1, metric.WithAttributes(mode))
	}
	i.span(ctx, "holdfast.hold", e.Granted, e.Err, attribute.String("holdfast.name", e.Name), mode, attribute.Int64("holdfast.token", e.Token))
}

func (i *instruments) storeFailed(ctx context.Context, e holdfast.StoreErrorEvent) {
	i.storeErrors.Add(ctx, 1, metric.WithAttributes(attribute.String("holdfast.op", e.Op)))
}

func (i *instruments) span(ctx context.Context, name string, start time.Time, fault error, attributes ...attribute.KeyValue) {
	_, span := i.tracer.Start(ctx, name, trace.WithTimestamp(start), trace.WithAttributes(attributes...))
	if fault != nil {
		span.SetStatus(codes.Error, fault.Error())
	}
	span.End()
}

func modeOf(mode holdfast.Mode) attribute.KeyValue {
	return attribute.String("holdfast.mode", string(mode))
}

func resultOf(err error) string {
	switch {
	case err == nil:
		return "granted"
	case errors.Is(err, holdfast.ErrUnavailable):
		return "unavailable"
	case errors.Is(err, holdfast.ErrBusy):
		return "busy"
	case errors.Is(err, holdfast.ErrDone):
		return "done"
	case errors.Is(err, holdfast.ErrUnknownOutcome):
		return "unknown"
	case errors.Is(err, holdfast.ErrInvalid):
		return "invalid"
	default:
		return "cancelled"
	}
}
