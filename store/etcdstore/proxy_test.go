//go:build unix

package etcdstore

import (
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"testing"

	"github.com/holdfast-lock/holdfast/driver"
)

// Go reads HTTPS_PROXY once, so the store is opened in a new process. It never sends a
// loopback address to a proxy, but does send 0.0.0.0, which also means this host.
func TestStoreOpenedByURLIgnoresHTTPSProxy(t *testing.T) {
	const urlVariable = "ETCDSTORE_TEST_URL"
	if url := os.Getenv(urlVariable); url != "" {
		join(t, openStore(t, url), newJoin("a"), driver.Holding)
		return
	}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("the proxy was asked to %s %s", r.Method, r.Host)
		w.WriteHeader(http.StatusBadGateway)
	}))
	defer proxy.Close()
	_, port, err := net.SplitHostPort(shared(t).Addrs()[0])
	if err != nil {
		t.Fatal(err)
	}
	child := exec.CommandContext(within(t, 2*patience), must(os.Executable())(t), "-test.run=^"+t.Name()+"$")
	child.Env = []string{"HTTPS_PROXY=" + proxy.URL, urlVariable + "=" + urlOf(newPrefix(), "0.0.0.0:"+port)}
	if output, err := child.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}
