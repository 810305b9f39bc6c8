//go:build unix

package testserver

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"
)

// A Kubernetes is an API server on an etcd of its own.
type Kubernetes struct {
	*Process
	Addr  string
	Certs Certs
	// TokenFile is that of a user with only the rights that locks need, in each namespace from Namespace.
	TokenFile string
	// Admin can do anything.
	Admin *http.Client
}

// The bearer tokens of the test's users.
const (
	KubernetesAdminToken = "admin-token"
	KubernetesToken      = "locks-token"
)

type bearer struct{ http.RoundTripper }

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+KubernetesAdminToken)
	return b.RoundTripper.RoundTrip(r)
}

// StartKubernetes starts a server with the namespace "locks".
func StartKubernetes(o Owner) *Kubernetes {
	o.Helper()
	program, dir, port := CondaProgram(o, "kube-apiserver"), Dir(o), Port(o)
	k := &Kubernetes{Addr: Addr(port), Certs: NewCerts(o), TokenFile: writeConfig(o, dir, "token", KubernetesToken+"\n")}
	authority, _ := os.ReadFile(k.Certs.CA) // it was just written
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	k.Admin = &http.Client{Timeout: 30 * time.Second, Transport: bearer{&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}}
	users := writeConfig(o, dir, "users", KubernetesAdminToken+",admin,admin,system:masters\n"+KubernetesToken+",locks,locks\n")
	k.Process = Run(o, Command{Path: program, Args: []string{
		"--etcd-servers=http://" + StartEtcd(o, 1).Addrs()[0], "--secure-port=" + strconv.Itoa(port), "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24", "--cert-dir=" + dir,
		"--tls-cert-file=" + k.Certs.ServerCert, "--tls-private-key-file=" + k.Certs.ServerKey, "--token-auth-file=" + users, "--authorization-mode=RBAC",
		"--service-account-issuer=https://127.0.0.1", "--service-account-key-file=" + k.Certs.ServerKey, "--service-account-signing-key-file=" + k.Certs.ServerKey,
	}, Ready: func() error {
		_, err := k.Request(http.MethodGet, "/readyz", "")
		return err
	}})
	k.Namespace("locks")
	return k
}

// Namespace makes a namespace, with the least role.
func (k *Kubernetes) Namespace(name string) {
	k.owner.Helper()
	rbac := "/apis/rbac.authorization.k8s.io/v1/namespaces/" + name
	for _, step := range [][2]string{
		{"/api/v1/namespaces", `{"metadata": {"name": "` + name + `"}}`},
		{rbac + "/roles", `{"metadata": {"name": "holdfast"}, "rules": [{"apiGroups": ["coordination.k8s.io"], "resources": ["leases"],
			"verbs": ["get", "list", "watch", "create", "update", "delete"]}]}`},
		{rbac + "/rolebindings", `{"metadata": {"name": "holdfast"}, "subjects": [{"kind": "User", "name": "locks"}], "roleRef": {"kind": "Role", "name": "holdfast"}}`},
	} {
		if _, err := k.Request(http.MethodPost, step[0], step[1]); err != nil {
			k.owner.Fatalf("%v", err)
		}
	}
	Await(k.owner, "the role", func() error {
		answer, err := k.Request(http.MethodPost, "/apis/authorization.k8s.io/v1/subjectaccessreviews",
			`{"spec": {"user": "locks", "resourceAttributes": {"namespace": "`+name+`", "group": "coordination.k8s.io", "resource": "leases", "verb": "get"}}}`)
		if err == nil && !strings.Contains(answer, `"allowed":true`) {
			err = os.ErrPermission
		}
		return err
	})
}

// URL returns the store URL of the namespace "locks", which ends in a parameter.
func (k *Kubernetes) URL() string {
	return "kubernetes://locks?server=https://" + k.Addr + "&tls_ca=" + k.Certs.CA + "&token_file=" + k.TokenFile
}

// Leases counts those of the namespace "locks" that a label selector matches.
func (k *Kubernetes) Leases(selector string) int {
	k.owner.Helper()
	list, err := k.Request(http.MethodGet, "/apis/coordination.k8s.io/v1/namespaces/locks/leases?labelSelector="+selector, "")
	if err != nil {
		k.owner.Fatalf("%v", err)
	}
	return strings.Count(list, `"creationTimestamp"`)
}

// Request is the administrator's.
func (k *Kubernetes) Request(method, path, body string) (string, error) {
	return request(k.Admin, method, "https://"+k.Addr+path, body, "Content-Type", "application/json")
}

// request returns the body of a successful response. The headers are names and values in turn.
func request(client *http.Client, method, url, body string, headers ...string) (string, error) {
	r, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	response, err := client.Do(r)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode/100 != 2 {
		return "", fmt.Errorf("%s %s: %s %s", method, url, response.Status, answer)
	}
	return string(answer), err
}
