package server

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/internal/daemon"
	"github.com/holdfast-lock/holdfast/internal/wire"
)

// An event is one line of the response to a hold.
type event struct {
	Event string `json:"event"`
	*wire.Lease
	Left   float64 `json:"left_seconds"`
	Detail string  `json:"detail,omitempty"`
}

// hold ties a lock to the connection: it is renewed while that is open, and
// released when that closes.
func (s *server) hold(w http.ResponseWriter, r *http.Request) error {
	var request struct {
		lockRequest
		// Off by default, since a caller that is busy working never reads them.
		Heartbeat bool `json:"heartbeat"`
	}
	if err := s.decode(w, r, &request); err != nil {
		return err
	}
	renewed := make(chan struct{}, 1)
	lease, err := s.take(r, request.lockRequest, holdfast.OnRenew(func(time.Time) {
		if request.Heartbeat {
			select {
			case renewed <- struct{}{}:
			default:
			}
		}
	}))
	if err != nil {
		return err
	}

	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("X-Accel-Buffering", "no") // nginx would hold the grant back
	control := http.NewResponseController(w)
	send := func(e event) {
		e.Left = max(wire.Seconds(time.Until(lease.Expiry())), 0)
		_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
		_ = json.NewEncoder(w).Encode(e) // a failed write ends the request's context
		_ = control.Flush()
	}
	send(event{Event: "granted", Lease: new(wire.LeaseOf(lease))})
	for {
		select {
		case <-renewed:
			send(event{Event: "renewed"})
			continue
		case <-r.Context().Done():
		case <-lease.Context().Done():
		case <-s.running.Done():
		}
		// Only a caller who has hung up is known to have stopped working, so in the
		// other cases the name stays held until its lease runs out.
		switch {
		case s.running.Err() != nil:
			lease.Detach()
			send(event{Event: "detached", Detail: "the server is shutting down: renew by the handle to keep the lock"})
		case daemon.CutOff(r.Context()):
			lease.Detach()
		case r.Context().Err() != nil:
			_ = lease.Release(r.Context()) // it may have been released by its handle
		default:
			send(event{Event: "lost", Detail: context.Cause(lease.Context()).Error()})
		}
		return nil
	}
}
