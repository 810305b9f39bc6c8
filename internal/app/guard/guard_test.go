//go:build unix

package guard

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/internal/http/reqname"
	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
	"github.com/holdfast-lock/holdfast/store/memstore"
)

type rig struct {
	*testing.T
	locks           *holdfast.Client
	front, upstream *httptest.Server
}

func newGuard(t testing.TB, upstream, routes string) *Guard {
	config, err := ReadConfig(strings.NewReader("upstream: " + upstream + "\nroutes:\n" + routes))
	if err != nil {
		t.Fatal(err)
	}
	g, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func newRig(t *testing.T, routes string, application http.HandlerFunc) *rig {
	t.Parallel()
	r := &rig{T: t, locks: holdfast.New(memstore.New()), upstream: httptest.NewServer(application)}
	handler, err := newGuard(t, r.upstream.URL, routes).Handler(t.Context(), r.locks, slog.New(slog.DiscardHandler))
	r.check(err)
	r.front = httptest.NewServer(handler)
	t.Cleanup(func() {
		r.front.Close()
		r.upstream.Close()
		_ = r.locks.Close()
	})
	return r
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// send writes a request as it is given, after the first line's "HTTP/1.1".
func (r *rig) send(line, rest string) (net.Conn, *bufio.Reader) {
	conn, err := net.Dial("tcp", r.front.Listener.Addr().String())
	r.check(err)
	r.Cleanup(func() { _ = conn.Close() })
	r.check(conn.SetDeadline(time.Now().Add(testserver.Patience)))
	_, err = fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: shop.example\r\n%s\r\n", line, rest)
	r.check(err)
	return conn, bufio.NewReader(conn)
}

func (r *rig) want(line, headers string, status int, text string) {
	r.Helper()
	_, reader := r.send(line, headers)
	response, err := http.ReadResponse(reader, nil)
	r.check(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if r.check(err); response.StatusCode != status || !strings.Contains(string(body), text) {
		r.Fatalf("%s: got %d %s, want %d with %q", line, response.StatusCode, body, status, text)
	}
}

func (r *rig) awaitState(name string, want holdfast.State) {
	r.Helper()
	testserver.Await(r, string(want), func() error {
		if status, _ := r.locks.Status(r.Context(), name); status.State != want {
			return fmt.Errorf("%+v", status)
		}
		return nil
	})
}

const routeTable = `
- {route: POST /redeem.php, name: "redeem:{param:code}"}
- {route: POST /shop/index.php, name: shop}
- {route: "POST /coupons/{code}/claim", name: "claim:{path:code}", once: 1h}
- {route: "POST /?wc-ajax=checkout", name: checkout}
- {route: POST /wp-json/wc/store/checkout, name: rest, other_methods: pass}
- {route: PUT /cart, name: put}
- {route: DELETE /cart, name: delete}
`

// A request, and its lock, "" if it passes, or ! and a part of the refusal.
var routing = map[string]string{
	"POST /redeem.php?code=A":            "redeem:a",
	"POST /Redeem.PHP/x/y?code=A":        "redeem:a",
	"POST /./redeem;v=1?code=A":          "redeem:a",
	"POST /a/../redeem.php?code=A":       "!without ..",
	"POST /redeem.php/..;?code=A":        "!without ..",
	"POST /redeem.php/%2e%2e;x/y?code=A": "!without ..",
	"POST /redeem.php/.../..?code=A":     "!without ..",
	"POST /coupons/a/%20/../claim":       "!without ..",
	"POST /help/../about":                "",
	"POST /redeem.json?code=A":           "redeem:a",
	"POST /redeem.php%20.?code=A":        "redeem:a",
	"POST /%5Credeem.php%00.jpg?code=A":  "redeem:a",
	"GET /redeem.php?code=A":             "redeem:a",
	"GET /redeem.php":                    "",
	"GET /redeem.php?_method=post":       "!is missing",
	"POST /redeem.php":                   "!is missing",
	"POST /redeemed.php":                 "",
	"POST /help/redeem.php":              "",
	"POST /shop/":                        "shop",
	"POST /shop/index.php/x":             "shop",
	"POST /coupons/Ab/claim/":            "claim:ab",
	"POST /index.php/coupons/%41b/claim": "claim:ab",
	"POST /coupons/a%2Fb/claim":          "!only ASCII",
	"POST /coupons/a/claim/more":         "",
	"GET /coupons/a/claim":               "!only with POST",
	"POST /coupons/a":                    "",

	"POST /?wc-ajax=checkout":                     "checkout",
	"POST /any/page?x=1&wc-ajax=Checkout":         "checkout",
	"POST /?wc-ajax=cart&wc-ajax=checkout":        "!more than once",
	"POST /?wc-ajax=cart":                         "",
	"POST / wc-ajax=checkout":                     "checkout",
	"POST /wp-json/wc/store/checkout":             "rest",
	"POST /?rest_route=/wc/store/checkout/":       "rest",
	"POST /x rest.route=%2Fwc/store/checkout":     "rest",
	"GET /wp-json/wc/store/checkout":              "",
	"GET /wp-json/wc/store/checkout?_method=POST": "rest",

	"DELETE /cart":              "delete",
	"POST /cart _method=DELETE": "delete",
	"PUT /cart?_method=DELETE":  "!different locks",
}

func choose(g *Guard, method string, target *url.URL, form string) (name string, err error) {
	r := &http.Request{Method: method, URL: target, Header: http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}}
	_, name, err = g.choose(reqname.Request{Request: r, Bytes: func() ([]byte, error) { return []byte(form), nil }})
	return name, err
}

func TestEverySpellingOfARouteIsGuardedOrRefused(t *testing.T) {
	g := newGuard(t, "http://127.0.0.1:1", routeTable)
	for request, want := range routing {
		words := append(strings.Fields(request), "")
		target, err := url.ParseRequestURI(words[1])
		if err != nil {
			t.Fatal(err)
		}
		name, err := choose(g, words[0], target, words[2])
		if reason, refused := strings.CutPrefix(want, "!"); refused != (err != nil) || refused && !strings.Contains(err.Error(), reason) || !refused && name != want {
			t.Errorf("%s gives %q, %v; want %q", request, name, err, want)
		}
	}
}

func FuzzRouting(f *testing.F) {
	for request := range routing {
		words := append(strings.Fields(request), "")
		f.Add(words[0], words[1], words[2])
	}
	g := newGuard(f, "http://127.0.0.1:1", routeTable)
	f.Fuzz(func(t *testing.T, method, rawTarget, form string) {
		target, err := url.ParseRequestURI(rawTarget)
		if err != nil {
			return
		}
		name, err := choose(g, method, target, form)
		if err == nil && name == "" && method == http.MethodPost && strings.HasPrefix(target.Path, "/redeem.php/") {
			t.Fatalf("%s passes unguarded", target)
		}
	})
}

const oneRoute = "- {route: /work, name: job, max_work: 2}"

func TestUpstreamSeesTheRequestAsSentAndOnlyARealToken(t *testing.T) {
	r := newRig(t, oneRoute, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Host, " ", r.RequestURI, " ", r.Header)
	})
	const forged = "Holdfast-Token: 1\r\nholdfast_token: 2\r\nX-Forwarded-Proto: https\r\nX-Forwarded-For: 192.0.2.1\r\n"
	r.want("GET //a/./%2Fb?x=1;y=%zz", forged, 200, "shop.example //a/./%2Fb?x=1;y=%zz map[X-Forwarded-For:[192.0.2.1, 127.0.0.1] X-Forwarded-Proto:[https]]")

	_, reader := r.send("GET /work", forged+"Connection: close, Holdfast-Token\r\n")
	seen, err := io.ReadAll(reader)
	var token int64
	_, tail, _ := strings.Cut(string(seen), "map[")
	if _, scanErr := fmt.Sscanf(tail, "Connection:[close] Holdfast-Name:[job] Holdfast-Token:[%d] X-Forwarded-For", &token); err != nil || scanErr != nil || token < 3 {
		t.Fatalf("the upstream saw %s", seen)
	}
}

func TestStreamsAndWebSocketsPassThrough(t *testing.T) {
	r := newRig(t, oneRoute, func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		if r.Header.Get("Upgrade") == "" {
			_ = control.EnableFullDuplex()
			for lines := bufio.NewScanner(r.Body); lines.Scan(); {
				fmt.Fprintln(w, lines.Text())
				_ = control.Flush()
			}
			return
		}
		conn, buffered, _ := control.Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(conn, buffered)
	})
	for headers, frame := range map[string]string{
		"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n": "%s\n", "Transfer-Encoding: chunked\r\n\r\n5\r\nping\n": "5\r\n%s\n\r\n",
	} {
		conn, reader := r.send("POST /live", strings.TrimSuffix(headers, "\r\n"))
		for _, word := range []string{"tick", "tock"} {
			if strings.HasPrefix(frame, "%") && word == "tick" {
				_, err := reader.ReadString('\n') // the upgrade is under way
				r.check(err)
			}
			fmt.Fprintf(conn, frame, word)
			for line := ""; line != word+"\n"; {
				var err error
				line, err = reader.ReadString('\n')
				r.check(err)
			}
		}
		r.check(conn.Close())
	}
}

func TestLockOutlastsAClientWhoHangsUp(t *testing.T) {
	arrived, finish, cancelled := make(chan struct{}), make(chan struct{}), make(chan bool, 1)
	r := newRig(t, "- {route: /work, name: job, once: 1h}", func(w http.ResponseWriter, r *http.Request) {
		close(arrived)
		<-finish
		cancelled <- r.Context().Err() != nil
		_, _ = w.Write(make([]byte, 8<<20))
	})
	conn, _ := r.send("POST /work", "")
	<-arrived
	r.check(conn.Close())
	time.Sleep(200 * time.Millisecond)
	r.want("POST /work", "", 429, "request too frequently")
	close(finish)
	if <-cancelled {
		t.Error("the upstream's request was cancelled")
	}
	r.awaitState("job", holdfast.StateDone)
}

func TestNoDefiniteResponseBlocksTheNameForTheLongestWork(t *testing.T) {
	for name, c := range map[string]struct {
		fail   http.HandlerFunc
		status int
	}{
		"reset":   {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, 502},
		"504":     {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGatewayTimeout) }, 504},
		"timeout": {func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, 504},
	} {
		t.Run(name, func(t *testing.T) {
			var failures atomic.Int32
			r := newRig(t, oneRoute, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.RawQuery == "fail" {
					failures.Add(1)
					c.fail(w, r)
				}
			})
			// The transport would resend a GET that failed on a connection left by these.
			r.want("GET /other", "", 200, "")
			r.want("GET /work", "", 200, "")
			began := time.Now()
			r.want("GET /work?fail", "", c.status, "")
			r.awaitState("job", holdfast.StateFree)
			if took := time.Since(began); took < 2*time.Second || failures.Load() != 1 {
				t.Errorf("the name was free after %v, and the upstream got the request %d times", took, failures.Load())
			}
		})
	}
}

func TestUpstreamThatWasNeverReachedBurnsNothing(t *testing.T) {
	t.Parallel()
	r := &rig{T: t, locks: holdfast.New(memstore.New())}
	g := newGuard(t, "http://"+testserver.Addr(testserver.Port(t)), "- {route: /work, name: job, once: 1h}")
	handler, err := g.Handler(t.Context(), r.locks, slog.New(slog.DiscardHandler))
	r.check(err)
	r.front = httptest.NewServer(handler)
	defer r.front.Close()
	r.want("POST /work", "", 502, "upstream")
	r.want("POST /work", "", 502, "upstream")
}

func TestSuccessCanBeToldByTheBody(t *testing.T) {
	r := newRig(t, `- {route: /work, name: "{param:n}", once: 1h, success_body: Thanks}`, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("long") {
			_, _ = w.Write(make([]byte, 2<<20))
		}
		fmt.Fprint(w, r.URL.Query().Get("say"))
	})
	r.want("POST /work?n=1&say=Sorry", "", 200, "Sorry")
	r.want("POST /work?n=1&say=Thanks", "", 200, "Thanks")
	r.want("POST /work?n=1&say=Thanks", "", 409, `"done"`)
	r.want("POST /work?n=2&say=Thanks&long", "", 200, "Thanks")
	r.want("POST /work?n=2&say=Thanks", "", 409, "unknown-outcome")
}

func TestClientCannotHideSuccessToRunWorkAgain(t *testing.T) {
	r := newRig(t, `- {route: /work, name: "{param:n}", once: 1h, success_body: Thanks}`, func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Unix(1, 0), strings.NewReader("Thanks"))
	})
	for n, header := range []string{"Range: bytes=0-0", "Range: bytes=99-", "If-None-Match: *", "If-Modified-Since: Sat, 01 Jan 2000 00:00:00 GMT"} {
		r.want(fmt.Sprint("GET /work?n=", n), header+"\r\n", 200, "Thanks")
		r.want(fmt.Sprint("GET /work?n=", n), "", 409, `"done"`)
	}
	r.send("HEAD /work?n=head", "")
	r.awaitState("head", holdfast.StateKept) // as after any unknown outcome
}

func TestBadRequestsNeverReachTheUpstream(t *testing.T) {
	r := newRig(t, `- {route: POST /work, name: "{param:n}"}`, func(http.ResponseWriter, *http.Request) { t.Error("the upstream was reached") })
	r.want("POST /work", "", 400, "is missing")
	r.want("POST /work?n=1&n=2", "", 400, "different values")
	r.want("POST /work?n=1", "Content-Encoding: gzip\r\nContent-Length: 0\r\n", 415, "compressed")
	r.want("POST /work?n=1", "Content-Length: 2000000\r\n", 413, "1048576")
}
