package server

import (
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/holdfast-lock/holdfast/internal/http/problem"
	"github.com/holdfast-lock/holdfast/internal/http/reqname"
)

const healthPath = "/healthz"

// Access says who may use a server.
type Access struct {
	// Token, if set, must be sent as a bearer token, or by a browser as the password.
	Token string
	// Hosts are the names under which the server may be addressed, beside localhost
	// and IP addresses.
	Hosts []string
}

func (a Access) check(w http.ResponseWriter, r *http.Request) error {
	// A page whose own name has been pointed at this address is of the same origin
	// to the browser, so only its Host header gives it away.
	host := strings.TrimSuffix((&url.URL{Host: r.Host}).Hostname(), ".")
	_, notAnAddress := netip.ParseAddr(host)
	if notAnAddress != nil && !strings.EqualFold(host, "localhost") &&
		!slices.ContainsFunc(a.Hosts, func(known string) bool { return strings.EqualFold(strings.TrimSpace(known), host) }) {
		return problem.Forbidden.New("this server does not answer to the name %q: start it with --allow-host for that name", host)
	}
	if err := new(http.CrossOriginProtection).Check(r); err != nil {
		return problem.Forbidden.New("%v", err)
	}
	if a.Token == "" || r.URL.Path == healthPath {
		return nil
	}

	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		_, given, _ = r.BasicAuth()
	}
	if subtle.ConstantTimeCompare([]byte(reqname.Digest(strings.TrimSpace(given))), []byte(reqname.Digest(a.Token))) == 1 {
		return nil
	}
	if r.URL.Path == "/" {
		w.Header().Set("WWW-Authenticate", `Basic realm="Holdfast: the password is the server's token, with any user name"`)
		return problem.Unauthorized.New("sign in with any user name, and the server's token as the password")
	}
	w.Header().Set("WWW-Authenticate", `Bearer realm="holdfast"`)
	return problem.Unauthorized.New("send the server's token as Authorization: Bearer TOKEN")
}
