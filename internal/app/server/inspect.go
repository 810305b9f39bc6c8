package server

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/internal/app/history"
	"github.com/holdfast-lock/holdfast/internal/app/wire"
	"github.com/holdfast-lock/holdfast/internal/http/problem"
)

const (
	defaultListed = 1000
	mostListed    = 10000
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
	filter, err := wire.ParseStates(query["state"]...)
	if err != nil {
		return err
	}
	prefix := query.Get("prefix")
	found, truncated, err := s.collect(r.Context(), prefix, limit, func(s holdfast.Status) bool { return filter.Has(s.State) && !history.Hides(prefix, s.Name) })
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
