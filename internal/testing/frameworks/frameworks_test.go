//go:build unix

package frameworks

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
	_ "github.com/holdfast-lock/holdfast/store/filestore"
)

var (
	seed      = flag.Uint64("seed", 1, "of the generated requests")
	spellings = flag.Int("spellings", 1500, "how many requests to generate for each framework")
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func testdata(t *testing.T, name string) string {
	path, err := filepath.Abs(filepath.Join("testdata", name))
	check(t, err)
	return path
}

// startFramework returns the address of an application.
func startFramework(t *testing.T, name string) string {
	port, data := testserver.Port(t), "DATA="+testserver.Dir(t)
	addr := testserver.Addr(port)
	command := testserver.Command{Ready: testserver.Listening(addr), Env: []string{data}}
	switch name {
	case "php", "laravel":
		return strings.TrimPrefix(testserver.StartPHPSite(t, testdata(t, name), data), "http://")
	case "rails", "sinatra":
		command.Path, command.Args = testserver.Program(t, "puma"), []string{"-e", "production", "-t", "8", "-b", "tcp://" + addr, testdata(t, name+".ru")}
	case "flask", "django":
		command.Path, command.Args = testserver.Program(t, "gunicorn"), []string{"--threads", "8", "-b", addr, "--chdir", testdata(t, ""), name + "_shop:app"}
		command.Env = append(command.Env, "PYTHONDONTWRITEBYTECODE=1")
	default:
		command.Path, command.Args = testserver.Program(t, "node"), []string{testdata(t, name+".js")}
		command.Env = append(command.Env, "PORT="+strconv.Itoa(port), "NODE_PATH=/usr/share/nodejs", "NODE_ENV=test")
	}
	testserver.Run(t, command)
	return addr
}

// startGuard returns the address of a guard, and a client of its store.
func startGuard(t *testing.T, program, upstream, config string) (string, *holdfast.Client) {
	dir, addr := testserver.Dir(t), testserver.Addr(testserver.Port(t))
	store, file := "file://"+filepath.Join(dir, "locks"), filepath.Join(dir, "guard.yaml")
	check(t, os.WriteFile(file, fmt.Appendf(nil, "listen: %s\nupstream: http://%s\nstore: %s\n%s", addr, upstream, store, config), 0o600))
	testserver.Run(t, testserver.Command{Path: program, Args: []string{"guard", "--config", file}, Ready: testserver.Listening(addr)})
	client, err := holdfast.Open(t.Context(), store)
	check(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return addr, client
}

// send returns the body of the response to a request's bytes, or "" if the server gives none.
func send(t *testing.T, addr, request string) string {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Error(err)
		return ""
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(testserver.Patience))
	_, _ = io.WriteString(conn, request)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func post(target, headers, body string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: shop.example\r\nConnection: close\r\nContent-Length: %d\r\n%s\r\n%s", target, len(body), headers, body)
}

// race sends requests together, and counts those that redeemed.
func race(t *testing.T, addr string, requests ...string) int32 {
	var redeemed atomic.Int32
	var all sync.WaitGroup
	for _, request := range requests {
		all.Go(func() {
			if strings.Contains(send(t, addr, request), "redeemed") {
				redeemed.Add(1)
			}
		})
	}
	all.Wait()
	return redeemed.Load()
}

// sawCoupon compares as a shop's database would.
func sawCoupon(answer string) bool {
	for line := range strings.Lines(answer) {
		if _, seen, ok := strings.Cut(line, "saw "); ok && strings.EqualFold(strings.Trim(seen, " \t\r\n\x00\u00a0"), coupon) {
			return true
		}
	}
	return false
}

const routes = `routes:
- {route: POST /redeem, name: "coupon:{param:code}"RULE}
- {route: POST /order, name: "coupon:{param:order[code]|optional}"RULE}
- {route: "POST /coupons/{code}", name: "coupon:{path:code}"RULE}
- {route: POST /graphql, name: "coupon:{graphql:redeem.code}"RULE}
- {route: POST /spend, name: "coupon:{param:code}", wait: 1mRULE}
`

// The coupon's lock is held behind one guard, and its record is done behind another.
// So no request that gets through either may be one that the framework reads as the coupon.
func TestNoSpellingRedeemsTwice(t *testing.T) {
	t.Parallel()
	program := testserver.BuildHoldfast(t)
	for _, name := range []string{"rails", "sinatra", "express", "flask", "django", "laravel", "php"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app := startFramework(t, name)
			locked, locks := startGuard(t, program, app, strings.ReplaceAll(routes, "RULE", ""))
			// The decoy must not be used up, or its record would stop the requests that hide behind it.
			recorded, _ := startGuard(t, program, app, strings.ReplaceAll(routes, "RULE", ", once: 1h, rerun: true, max_work: 3, success_body: saw "+coupon))
			_, err := locks.Acquire(t.Context(), "coupon:save", holdfast.WithTTL(time.Hour))
			check(t, err)
			testserver.Await(t, name, func() error {
				if answer := send(t, recorded, post("/redeem?code="+coupon, "", "")); !sawCoupon(answer) {
					return fmt.Errorf("the plain request got %q", answer)
				}
				return nil
			})

			random, read, passed := rand.New(rand.NewPCG(*seed, 0)), 0, 0
			for i := range *spellings {
				request := spelling(random)
				if name == "express" && i%4 == 0 {
					request = graphQLSpelling(random)
				}
				if sawCoupon(send(t, app, request)) {
					read++
				}
				for guard, addr := range map[string]string{"a lock": locked, "once": recorded} {
					if sawCoupon(send(t, addr, request)) {
						if t.Errorf("this got past %s: %q", guard, request); passed > 10 {
							t.FailNow()
						}
						passed++
					}
				}
			}
			if t.Logf("unguarded, %d of %d requests were read as the coupon", read, *spellings); read < *spellings/30 {
				t.Error("that is too few to show anything")
			}

			for _, honest := range []string{"o'brien@example.com", "%C3%89T%C3%89", "SAVE+10"} {
				if answer := send(t, locked, post("/redeem?code="+honest, "Cookie: code=fr\r\n", "")); !strings.HasPrefix(answer, "saw ") {
					t.Errorf("%s got %s", honest, answer)
				}
			}
			together := func(code string) []string { return slices.Repeat([]string{post("/spend?code="+code, "", "")}, 8) }
			if unguarded, guarded := race(t, app, together("a")...), race(t, locked, together("b")...); unguarded < 2 || guarded != 1 {
				t.Errorf("a coupon was redeemed %d times unguarded, and %d times guarded", unguarded, guarded)
			}
		})
	}
}
