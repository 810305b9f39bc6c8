package server

import (
	"context"
	_ "embed"
	"errors"
	"html/template"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/internal/app/statusrows"
	"github.com/holdfast-lock/holdfast/internal/app/wire"
	"github.com/holdfast-lock/holdfast/internal/http/problem"
	"github.com/holdfast-lock/holdfast/internal/safetext"
)

const (
	defaultListed = 1000
	mostListed    = 10000
	mostShown     = 500 // rows on the page
	pageTimeout   = 5 * time.Second
)

func (s *server) status(w http.ResponseWriter, r *http.Request) error {
	status, err := s.client.Status(r.Context(), r.URL.Query().Get("name"))
	if err == nil {
		writeJSON(w, wire.StatusOf(status))
	}
	return err
}

// collect returns up to limit of the wanted names, sorted.
func (s *server) collect(ctx context.Context, prefix string, limit int, wanted func(holdfast.Status) bool) (found []holdfast.Status, truncated bool, err error) {
	for status, listErr := range s.client.List(ctx, prefix) {
		if err = listErr; err != nil || !wanted(status) {
			continue
		}
		if truncated = len(found) == limit; truncated {
			break
		}
		found = append(found, status)
	}
	slices.SortFunc(found, func(a, b holdfast.Status) int { return strings.Compare(a.Name, b.Name) })
	return found, truncated, err
}

func (s *server) list(w http.ResponseWriter, r *http.Request) error {
	query, limit := r.URL.Query(), defaultListed
	if query.Has("limit") {
		if limit, _ = strconv.Atoi(strings.TrimSpace(query.Get("limit"))); limit < 1 || limit > mostListed {
			return problem.Invalid.New("the limit %.64q is not a number from 1 to %d", query.Get("limit"), mostListed)
		}
	}
	found, truncated, err := s.collect(r.Context(), query.Get("prefix"), limit, func(holdfast.Status) bool { return true })
	unreadable := ""
	if errors.Is(err, holdfast.ErrUnreadable) {
		unreadable = err.Error()
	} else if err != nil {
		return err
	}
	names := make([]wire.Status, len(found))
	for i, status := range found {
		names[i] = wire.StatusOf(status)
	}
	writeJSON(w, struct {
		Names      []wire.Status `json:"names"`
		Truncated  bool          `json:"truncated"`
		Unreadable string        `json:"unreadable,omitempty"`
	}{names, truncated, unreadable})
	return nil
}

//go:embed page.html
var pageText string

var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{"safe": safetext.Line}).Parse(pageText))
})

// page shows its errors itself, so that it goes on refreshing through an outage.
func (s *server) page(w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := context.WithTimeout(r.Context(), pageTimeout)
	defer cancel()
	view := struct {
		Prefix    string
		Columns   statusrows.Row
		Rows      []statusrows.Row
		Truncated bool
		Error     error
		Time      string
	}{Prefix: r.URL.Query().Get("prefix"), Columns: statusrows.Columns, Time: time.Now().UTC().Format("15:04:05 UTC")}

	var found []holdfast.Status
	// Finished work would crowd out everything else.
	found, view.Truncated, view.Error = s.collect(ctx, view.Prefix, mostShown, func(s holdfast.Status) bool { return s.State != holdfast.StateDone })
	for _, status := range found {
		view.Rows = append(view.Rows, statusrows.Of(status)...)
	}
	if len(view.Rows) > mostShown {
		view.Rows, view.Truncated = view.Rows[:mostShown], true
	}

	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout))
	if view.Error != nil && !errors.Is(view.Error, holdfast.ErrUnreadable) {
		w.WriteHeader(problem.Of(view.Error).Status)
	}
	_ = pageTemplate().Execute(w, view)
	return nil
}
