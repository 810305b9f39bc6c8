// Package lockcron runs a scheduled job on one of a program's replicas.
//
// [Every] is a whole scheduler, [Run] is for the ticks of any other, and [NewLocker] and
// [NewElector] are for github.com/go-co-op/gocron/v2.
package lockcron

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast-lock/holdfast"
)

// A Job is work under a lock. Its context ends if that is lost.
type Job = func(context.Context, *holdfast.Lease) error

// tickKeep is how far replicas' clocks and schedulers may be apart.
const tickKeep = 5 * time.Minute

// Run runs a job unless another replica has taken the same tick, or is still running an
// earlier one. The tick is the time that the job was scheduled for, which must be equal on
// every replica, as time.Now().Round(time.Minute) is in a job that runs on the minute.
// A tick whose job fails or dies is not run again.
func Run(ctx context.Context, client *holdfast.Client, name string, tick time.Time, job Job, opts ...holdfast.Option) (ran bool, err error) {
	opts = append(opts[:len(opts):len(opts)], holdfast.WithMaxWait(0))
	if err := client.Check(name, opts...); err != nil {
		return false, err
	}
	claim, err := client.TryAcquire(ctx, name+"@"+tick.UTC().Format(time.RFC3339Nano), holdfast.WithKeep(tickKeep), holdfast.WithoutRenewal())
	if err == nil {
		_ = claim.Release(ctx) // its keep time holds it either way
		err = client.Do(ctx, name, func(ctx context.Context, lease *holdfast.Lease) error {
			ran = true
			return job(ctx, lease)
		}, opts...)
	}
	if !ran && errors.Is(err, holdfast.ErrBusy) {
		return false, nil
	}
	return ran, err
}

// Every calls [Run] at each multiple of period, in UTC, until ctx ends or the client closes.
// It gives failed the errors of the job and of the store, and goes on. That may be nil.
func Every(ctx context.Context, client *holdfast.Client, name string, period time.Duration, job Job, failed func(error), opts ...holdfast.Option) error {
	if period <= 0 {
		return fmt.Errorf("%w: the period %v must be more than 0", holdfast.ErrInvalid, period)
	}
	if err := client.Check(name, opts...); err != nil {
		return err
	}
	for {
		tick := time.Now().Truncate(period).Add(period)
		select {
		case <-time.After(time.Until(tick)):
		case <-ctx.Done():
			return ctx.Err()
		}
		if time.Since(tick) > tickKeep/2 { // after a pause, another's claim may have run out
			continue
		}
		ran, err := Run(ctx, client, name, tick, job, opts...)
		if !ran && errors.Is(err, holdfast.ErrClosed) {
			return err
		}
		if err != nil && failed != nil && ctx.Err() == nil {
			failed(err)
		}
	}
}
