//go:build unix

package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/pflag"

	"github.com/holdfast-lock/holdfast/internal/app/guard"
	"github.com/holdfast-lock/holdfast/internal/safetext"
)

// explainFlags describe a request, as curl's do.
type explainFlags struct {
	line, data string
	headers    []string
}

func (f *explainFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.line, "explain", "", "print what would become of a `REQUEST`, such as 'POST /redeem?code=A', and exit")
	flags.StringArrayVar(&f.headers, "header", nil, "with --explain: a `HEADER`, such as 'Cookie: a=1'; may be repeated")
	flags.StringVar(&f.data, "data", "", "with --explain: the `BODY`, a form or JSON")
}

func (f *explainFlags) run(g *guard.Guard) error {
	r, err := f.request()
	if err != nil {
		return err
	}
	for _, line := range g.Explain(r) {
		if err := printLine(safetext.Line(line)); err != nil {
			return err
		}
	}
	return nil
}

func (f *explainFlags) request() (*http.Request, error) {
	method, target, _ := strings.Cut(strings.TrimSpace(f.line), " ")
	target, _, _ = strings.Cut(strings.TrimSpace(target), " HTTP/") // as in an access log
	u, badTarget := url.ParseRequestURI(strings.ReplaceAll(target, " ", "%20"))
	r, err := http.NewRequest(strings.ToUpper(method), "/", strings.NewReader(f.data))
	if err != nil || badTarget != nil {
		return nil, fmt.Errorf("--explain %q is not a method and a path or URL: write it like 'POST /redeem?code=A'", f.line)
	}
	r.URL, r.Host = u, u.Host
	for _, header := range f.headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok {
			return nil, fmt.Errorf("--header %q is not like 'Name: value'", header)
		}
		r.Header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	if r.Host == "" {
		r.Host = r.Header.Get("Host")
	}
	if f.data != "" && r.Header.Get("Content-Type") == "" {
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		if json.Valid([]byte(f.data)) {
			r.Header.Set("Content-Type", "application/json")
		}
	}
	return r, nil
}
