package holdfast_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/store/memstore"
)

// runsOfThree calls Once three times, and says how often the work ran.
func runsOfThree(t *testing.T, work func() error) (runs int) {
	client := holdfast.New(memstore.New())
	defer client.Close()
	var errs [3]error
	for i := range errs {
		_, errs[i] = client.Once(t.Context(), "charge", time.Hour, func(context.Context, *holdfast.Lease) ([]byte, error) {
			runs++
			return nil, work()
		})
	}
	if errs[0] == nil || errors.Is(errs[0], holdfast.ErrUnknownOutcome) != (runs == 1) {
		t.Errorf("the work ran %d times, and the first call returned %v", runs, errs[0])
	}
	return runs
}

func post(client *http.Client, url string) error {
	response, err := client.Post(url, "text/plain", strings.NewReader("5 EUR"))
	if err != nil {
		return fmt.Errorf("charging: %w", err)
	}
	defer response.Body.Close()
	_, err = io.ReadAll(response.Body)
	return err
}

func TestPaymentWhoseAnswerIsLostIsChargedOnce(t *testing.T) {
	raw := func(answer func(*net.TCPConn)) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				defer conn.Close()
				answer(conn.(*net.TCPConn))
			}
		}
	}
	for name, c := range map[string]struct {
		answer http.HandlerFunc
		http2  bool
	}{
		"closed":         {answer: raw(func(*net.TCPConn) {})},
		"reset":          {answer: raw(func(c *net.TCPConn) { _ = c.SetLinger(0) })},
		"garbled":        {answer: raw(func(c *net.TCPConn) { fmt.Fprint(c, "charged\r\n\r\n") })},
		"body cut short": {answer: raw(func(c *net.TCPConn) { fmt.Fprint(c, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nch") })},
		"too slow":       {answer: func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }},
		"stream reset":   {answer: func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, http2: true},
	} {
		t.Run(name, func(t *testing.T) {
			var charges atomic.Int32
			bank := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				charges.Add(1)
				c.answer(w, r)
			}))
			if bank.EnableHTTP2 = c.http2; c.http2 {
				bank.StartTLS()
			} else {
				bank.Start()
			}
			client := bank.Client()
			if name == "too slow" {
				client.Transport.(*http.Transport).ResponseHeaderTimeout = 100 * time.Millisecond
			}
			runs := runsOfThree(t, func() error { return post(client, bank.URL) })
			if bank.Close(); runs != 1 || charges.Load() > 1 {
				t.Fatalf("%d runs and %d charges", runs, charges.Load())
			}
		})
	}
}

func TestPaymentThatNeverLeftIsTriedAgain(t *testing.T) {
	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	dialing := func(dialer net.Dialer) *http.Client {
		return &http.Client{Transport: &http.Transport{DialContext: dialer.DialContext}}
	}
	noNames := &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return nil, os.ErrDeadlineExceeded }}
	refused := func(string, string, syscall.RawConn) error { return syscall.ECONNREFUSED }
	for name, c := range map[string]struct {
		client *http.Client
		url    string
	}{
		"refused":        {dialing(net.Dialer{Control: refused}), untrusted.URL},
		"dial timed out": {dialing(net.Dialer{Deadline: time.Unix(1, 0)}), untrusted.URL},
		"no such name":   {dialing(net.Dialer{Resolver: noNames}), "http://bank.invalid"},
		"untrusted":      {dialing(net.Dialer{}), untrusted.URL},
		"not a URL":      {dialing(net.Dialer{}), "bank/charge"},
	} {
		if runs := runsOfThree(t, func() error { return post(c.client, c.url) }); runs != 3 {
			t.Errorf("%s: %d runs", name, runs)
		}
	}
}

func TestErrorsThatLeaveDoubt(t *testing.T) {
	dial := &net.OpError{Op: "dial", Err: os.ErrDeadlineExceeded}
	read := &net.OpError{Op: "read", Err: syscall.EHOSTUNREACH}
	for wantRuns, errs := range map[int][]error{
		1: {
			syscall.ECONNRESET, syscall.EPIPE, syscall.ETIMEDOUT, os.ErrDeadlineExceeded, read, io.ErrUnexpectedEOF,
			os.NewSyscallError("write", syscall.ECONNRESET), errors.Join(dial, read), &url.Error{Op: "Post", Err: io.EOF},
			errors.Join(holdfast.ErrFailed, holdfast.ErrUnknownOutcome),
		},
		3: {
			io.EOF, syscall.ECONNREFUSED, os.ErrNotExist, dial, &net.DNSError{IsTimeout: true}, errors.Join(dial, io.EOF),
			&url.Error{Op: "parse", URL: ":", Err: errors.New("no scheme")}, fmt.Errorf("%w: %w", holdfast.ErrFailed, read),
		},
	} {
		for _, bare := range errs {
			for _, err := range []error{bare, fmt.Errorf("paying: %w", bare)} {
				if runs := runsOfThree(t, func() error { return err }); runs != wantRuns {
					t.Errorf("%v: %d runs, want %d", err, runs, wantRuns)
				}
			}
		}
	}
}
