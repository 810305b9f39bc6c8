//go:build unix

package manual

import (
	"regexp"
	"strings"

	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
)

// everyKind uses each right that a store's user needs.
const everyKind = `set -e
holdfast run a -c 'holdfast run -w 0.2 a true 2>/dev/null || test $? = 1'
holdfast run -s a true; holdfast run --limit 2 a true; holdfast run --once 1h b true
holdfast list; holdfast forget b`

var storeRecipes = []recipe{
	// These show a form. Filled in with servers that are down, each must get as far as to say so.
	{"docs/stores/*.md", "://", func(r *reader) {
		certs := testserver.NewCerts(r)
		for _, url := range regexp.MustCompile(`\S+://\S+`).FindAllString(r.block, -1) {
			url = regexp.MustCompile(`([@,]|//)(host|h)\d?\b(:\d+)?`).ReplaceAllStringFunc(url, func(host string) string {
				separator, _, _ := strings.Cut(host, "h")
				return separator + r.freeAddr()
			})
			url = strings.NewReplacer("/var/", r.dir+"/", "/run/", r.dir+"/", "ca.pem", certs.CA).Replace(url)
			if strings.HasPrefix(url, "file:") {
				r.run("holdfast run --store '"+url+"' a true", 0)
			} else {
				r.run("holdfast run --store-timeout 0.5 --store '"+url+"' a true", 69)
			}
		}
	}},

	{"docs/stores/redis.md", "ACL SETUSER", func(r *reader) {
		r.run("redis-cli -u "+r.redis().URL()+" '"+strings.Join(strings.Fields(r.block), "' '")+"'", 0, "OK")
		r.env = append(r.env, "HOLDFAST_STORE=redis://app:password@"+r.redis().Addr)
		r.run(everyKind, 0)
	}},

	{"docs/stores/etcd.md", "grant-permission", func(r *reader) {
		addr := testserver.StartEtcd(r, 1).Addrs()[0]
		r.env = append(r.env, "ETCDCTL_API=3", "ETCDCTL_ENDPOINTS="+addr, "HOLDFAST_STORE=etcd://app:password@"+addr)
		r.run("set -e; etcdctl role add ROLE\n"+r.block+`etcdctl user add app:password; etcdctl user grant-role app ROLE
			etcdctl user add root:other; etcdctl user grant-role root root; etcdctl auth enable`, 0)
		r.run(everyKind, 0)
	}},
}
