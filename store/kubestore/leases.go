package kubestore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/store/internal/remote"
	"github.com/holdfast-lock/holdfast/store/recordstore"
)

const pageSize = 250

// leases is the [recordstore.Backend].
type leases struct {
	*api
	prefix string
}

func (l *leases) path(name string) string { return l.leasesPath() + "/" + l.leaseName(name) }

func (l *leases) Get(ctx context.Context, name string) (recordstore.Record, time.Time, error) {
	var found lease
	now, err := call(ctx, l.api, http.MethodGet, l.path(name), nil, &found)
	if status, absent := isAbout(err, http.StatusNotFound); absent && !status.now.IsZero() {
		return recordstore.Record{}, status.now, nil
	}
	if err != nil {
		return recordstore.Record{}, now, err
	}
	return found.record(now), now, nil
}

func (l *leases) Swap(ctx context.Context, w recordstore.Write) (string, error) {
	version, _, err := l.SwapAt(ctx, w)
	return version, err
}

func (l *leases) SwapAt(ctx context.Context, w recordstore.Write) (version string, now time.Time, _ error) {
	body, err := l.encode(w)
	if err != nil {
		return "", now, err
	}
	method, path := http.MethodPut, l.path(w.Name)
	if w.Version == "" {
		method, path = http.MethodPost, l.leasesPath()
	}
	var written lease
	now, err = call(ctx, l.api, method, path+"?fieldManager="+manager, body, &written)
	if _, conflict := isAbout(err, http.StatusConflict, http.StatusNotFound); conflict {
		return "", now, nil
	}
	if err != nil {
		return "", now, err
	}
	return written.version(), now, nil
}

func (l *leases) Delete(ctx context.Context, name, version string) error {
	old := parseVersion(version)
	conditions := fmt.Appendf(nil, `{"preconditions":{"uid":%q,"resourceVersion":%q}}`, old.Metadata.UID, old.Metadata.ResourceVersion)
	_, err := call(ctx, l.api, http.MethodDelete, l.path(name), conditions, new(struct{}))
	if _, conflict := isAbout(err, http.StatusConflict, http.StatusNotFound); conflict {
		return nil
	}
	return err
}

type leaseList struct {
	Items    []lease `json:"items"`
	Metadata struct {
		Continue        string `json:"continue"`
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
}

// selection is the path of the store's own Leases, to which parameters can be added.
func (l *leases) selection() string {
	return l.leasesPath() + "?labelSelector=" + url.QueryEscape(prefixLabel+"="+l.prefix)
}

func (l *leases) List(ctx context.Context, prefix, cursor string) (page recordstore.Page, err error) {
	var list leaseList
	page.Now, err = call(ctx, l.api, http.MethodGet, fmt.Sprintf("%s&limit=%d&continue=%s", l.selection(), pageSize, url.QueryEscape(cursor)), nil, &list)
	for _, item := range list.Items {
		if record := item.record(page.Now); strings.HasPrefix(record.Name, prefix) {
			page.Records = append(page.Records, record)
		}
	}
	page.Next = list.Metadata.Continue
	return page, err
}

// Listen watches the store's Leases from now on.
func (l *leases) Listen(ctx context.Context, ready func(), notify func(string)) error {
	var list leaseList
	_, err := call(ctx, l.api, http.MethodGet, l.selection()+"&limit=1", nil, &list)
	if err != nil {
		return err
	}
	response, err := l.send(ctx, http.MethodGet, l.selection()+"&watch=1&resourceVersion="+url.QueryEscape(list.Metadata.ResourceVersion), nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	ready()
	for events := json.NewDecoder(response.Body); ; {
		var event struct {
			Type   string `json:"type"`
			Object lease  `json:"object"`
		}
		if err := events.Decode(&event); err != nil {
			return err
		}
		if event.Type == "ERROR" {
			return errors.New("the watch has fallen behind")
		}
		notify(event.Object.Metadata.Annotations[noticeKey])
	}
}

func (l *leases) Describe(ctx context.Context) (driver.Report, error) {
	if _, _, err := l.Get(ctx, recordstore.FloorName); err != nil {
		return driver.Report{}, err
	}
	var server struct {
		Version string `json:"gitVersion"`
	}
	_, _ = call(ctx, l.api, http.MethodGet, "/version", nil, &server) // some clusters hide it
	report := driver.Report{
		Store: strings.TrimSpace("Kubernetes " + server.Version), Location: fmt.Sprintf("%s, namespace %s, prefix %s", l.server, l.namespace, l.prefix),
		Limits:   []string{remote.DateLimit, "Restoring the cluster's etcd from a snapshot undoes grants and run-once records."},
		Findings: slices.Clone(l.findings),
	}
	watching, stop := context.WithCancel(ctx)
	defer stop()
	if err := l.Listen(watching, stop, func(string) {}); watching.Err() == nil {
		report.Findings = append(report.Findings, driver.Finding{
			Problem: "Leases cannot be listed or watched, so waiters poll and idle Leases may stay: " + err.Error() + ".",
			Remedy:  "Give the role list and watch on leases.",
		})
	}
	return report, nil
}

func (l *leases) Close() error {
	if l.ownsClient {
		l.client.CloseIdleConnections()
	}
	return nil
}
