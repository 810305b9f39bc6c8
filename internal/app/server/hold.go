package server

import (
	"context"
	"encoding/json"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/internal/app/daemon"
	"github.com/holdfast-lock/holdfast/internal/app/wire"
	"github.com/holdfast-lock/holdfast/internal/http/problem"
)

// An event is one line of the response to a hold.
type event struct {
	Event string `json:"event"`
	*wire.Lease
	Left   float64 `json:"left_seconds"`
	Detail string  `json:"detail,omitempty"`
}

// hold ties a lock to the connection: it is renewed while that is open, and
// released when the caller closes it.
func (s *server) hold(w http.ResponseWriter, r *http.Request) error {
	var request struct {
		lockRequest
		// Off by default, since a caller that is busy working never reads them.
		Heartbeat bool `json:"heartbeat"`
		// Handle ties a lock that is held already, in place of taking one.
		Handle string `json:"handle"`
	}
	body := s.gate.Body(w, r)
	defer body.Free()
	if err := decode(r, body, &request); err != nil {
		return err
	}
	renewed := make(chan struct{}, 1)
	onRenew := holdfast.OnRenew(func(time.Time) {
		if request.Heartbeat {
			select {
			case renewed <- struct{}{}:
			default:
			}
		}
	})
	var lease *holdfast.Lease
	var err error
	switch {
	case request.Handle == "":
		lease, err = s.take(r, body, request.lockRequest, onRenew)
	case !reflect.ValueOf(request.lockRequest).IsZero():
		err = problem.Invalid.New("a handle fixes the lock, so it comes with no name or option")
	default:
		if err = body.Admit(); err == nil {
			lease, err = s.client.Resume(r.Context(), request.Handle, onRenew)
		}
	}
	if err != nil {
		return err
	}

	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("X-Accel-Buffering", "no") // nginx would hold the grant back
	control := http.NewResponseController(w)
	write := func(data []byte) {
		_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
		_, _ = w.Write(data) // a failed write ends the request's context
		_ = control.Flush()
	}
	send := func(e event) {
		e.Left = max(wire.Seconds(time.Until(lease.Expiry())), 0)
		line, _ := json.Marshal(e) // every field has a JSON form
		write(append(line, '\n'))
	}
	send(event{Event: "granted", Lease: new(wire.LeaseOf(lease))})
	daemon.LimitSilence(r.Context())
	proxied, granted := throughProxy(r), time.Now()
	for {
		select {
		case <-renewed:
			send(event{Event: "renewed"})
			continue
		case <-time.After(longestQuiet(proxied, time.Since(granted))):
			write([]byte(" ")) // JSON allows it before the next event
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
		case r.Context().Err() == nil:
			send(event{Event: "lost", Detail: context.Cause(lease.Context()).Error()})
		case proxied, daemon.CutOff(r.Context()), s.wasReleased(r.Context(), lease):
			lease.Detach()
		default:
			_ = lease.Release(r.Context()) // nobody is left to tell
		}
		return nil
	}
}

// wasReleased keeps the usual end, a release by the handle on any server, from
// counting as a loss.
func (s *server) wasReleased(ctx context.Context, lease *holdfast.Lease) bool {
	status, err := s.client.Status(context.WithoutCancel(ctx), lease.Name())
	return err == nil && !slices.ContainsFunc(status.Holders, func(e holdfast.Entry) bool { return e.Token == lease.Token() && !e.Released })
}

// throughProxy reports whether a request shows signs of a proxy, which closes a
// connection for reasons of its own.
func throughProxy(r *http.Request) bool {
	// nginx adds no header by default, but spells out what HTTP/1.0 implies.
	if !r.ProtoAtLeast(1, 1) && strings.EqualFold(r.Header.Get("Connection"), "close") {
		return true
	}
	for name := range r.Header {
		if name == "Via" || name == "Forwarded" || name == "X-Real-Ip" || strings.HasPrefix(name, "X-Forwarded-") {
			return true
		}
	}
	return false
}

// longestQuiet is how long a response may go without a byte, so that no proxy takes
// it for idle. It grows, since a caller who is busy reads nothing and its buffers fill.
func longestQuiet(proxied bool, held time.Duration) time.Duration {
	const belowUsualTimeouts = 20 * time.Second
	if !proxied {
		return belowUsualTimeouts
	}
	return min(time.Second+held/1000, belowUsualTimeouts)
}
