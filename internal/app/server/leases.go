package server

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/internal/app/wire"
	"github.com/holdfast-lock/holdfast/internal/http/admission"
	"github.com/holdfast-lock/holdfast/internal/http/problem"
)

const maxWait = time.Hour

type lockRequest struct {
	Name   string   `json:"name"`
	Also   []string `json:"also"`
	TTL    *seconds `json:"ttl"`
	Wait   seconds  `json:"wait"`
	Owner  string   `json:"owner"`
	Shared bool     `json:"shared"`
	Limit  *whole   `json:"limit"`
	Mixed  bool     `json:"mixed_limits"`
	Keep   seconds  `json:"keep"`
	Once   *seconds `json:"once"`
	Rerun  bool     `json:"rerun"`
}

func (l lockRequest) options() []holdfast.Option {
	opts := []holdfast.Option{
		holdfast.WithAlso(l.Also...), holdfast.WithMaxWait(time.Duration(l.Wait)),
		holdfast.WithOwner(l.Owner), holdfast.WithKeep(time.Duration(l.Keep)),
	}
	if l.TTL != nil {
		opts = append(opts, holdfast.WithTTL(time.Duration(*l.TTL)))
	}
	if l.Shared {
		opts = append(opts, holdfast.WithShared())
	}
	if l.Limit != nil {
		opts = append(opts, holdfast.WithLimit(int(*l.Limit)))
	}
	if l.Mixed {
		opts = append(opts, holdfast.WithMixedLimits())
	}
	if l.Once != nil {
		opts = append(opts, holdfast.WithOnce(time.Duration(*l.Once)))
	}
	if l.Rerun {
		opts = append(opts, holdfast.WithRerun())
	}
	return opts
}

// callerOf is who a request says it is from, and else where it came from. That is only shown.
func callerOf(r *http.Request) holdfast.Option {
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	forwarded, _, _ := strings.Cut(r.Header.Get("X-Forwarded-For"), ",")
	host := cmp.Or(r.Header.Get("Holdfast-Host"), strings.TrimSpace(forwarded), address)
	if holdfast.CheckName(host) != nil || len(host) > holdfast.MaxOwnerLength {
		host = address
	}
	pid, _ := strconv.ParseUint(r.Header.Get("Holdfast-Pid"), 10, 31) // 0 is unknown
	return holdfast.WithProcess(host, int(pid))
}

// take waits for a lock for as long as its caller and the server are both there.
func (s *server) take(r *http.Request, body *admission.Body, request lockRequest, opts ...holdfast.Option) (*holdfast.Lease, error) {
	opts = append(append(request.options(), callerOf(r)), opts...)
	if err := s.client.Check(request.Name, opts...); err != nil {
		return nil, err
	}
	if time.Duration(request.Wait) > maxWait {
		return nil, problem.Invalid.New("the wait may be at most 1h")
	}
	if err := body.Admit(); err != nil {
		return nil, err
	}
	if err := s.gate.Enter(request.Name); err != nil {
		return nil, err
	}
	defer s.gate.Leave(request.Name)

	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(s.running, cancel)()
	lease, err := s.client.Acquire(ctx, request.Name, opts...)
	if ctx.Err() == nil {
		return lease, err
	}
	if lease != nil {
		lease.Abandon(ctx)
	}
	return nil, problem.Unavailable.New("the server is shutting down")
}

func (s *server) acquire(w http.ResponseWriter, r *http.Request) error {
	var request lockRequest
	body := s.gate.Body(w, r)
	defer body.Free()
	if err := decode(r, body, &request); err != nil {
		return err
	}
	lease, err := s.take(r, body, request, holdfast.WithoutRenewal())
	if err != nil {
		return err
	}
	lease.Detach()
	writeJSON(w, wire.LeaseOf(lease))
	return nil
}

func (s *server) renew(w http.ResponseWriter, r *http.Request) error {
	var request struct {
		Handle string   `json:"handle"`
		TTL    *seconds `json:"ttl"`
	}
	if err := s.decodeForHolder(w, r, &request); err != nil {
		return err
	}
	opts := []holdfast.Option{holdfast.WithoutRenewal()}
	if request.TTL != nil {
		opts = append(opts, holdfast.WithTTL(time.Duration(*request.TTL)))
	}
	lease, err := s.client.Resume(r.Context(), request.Handle, opts...)
	if err != nil {
		return err
	}
	lease.Detach()
	writeJSON(w, wire.LeaseOf(lease))
	return nil
}

type releaseRequest struct {
	Handle  string `json:"handle"`
	Outcome string `json:"outcome"`
	Result  []byte `json:"result_base64"`
}

func (s *server) release(w http.ResponseWriter, r *http.Request) error {
	var request releaseRequest
	if err := s.decodeForHolder(w, r, &request); err != nil {
		return err
	}
	// A caller who hangs up has still said how its work ended.
	ctx := context.WithoutCancel(r.Context())
	var err error
	switch outcome := strings.ToLower(strings.TrimSpace(request.Outcome)); {
	case outcome != "done" && len(request.Result) > 0:
		err = problem.Invalid.New(`a result needs the outcome "done"`)
	case outcome == "" || outcome == "unknown":
		err = s.client.ReleaseHandle(ctx, request.Handle)
	case outcome == "done":
		err = s.client.CompleteHandle(ctx, request.Handle, request.Result)
	case outcome == "failed":
		err = s.client.FailHandle(ctx, request.Handle)
	default:
		err = problem.Invalid.New("the outcome %.64q is not done, failed or unknown", request.Outcome)
	}
	if err == nil {
		writeJSON(w, struct{}{})
	}
	return err
}
