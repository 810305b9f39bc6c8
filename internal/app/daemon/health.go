package daemon

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/internal/http/problem"
)

const healthTimeout = 2 * time.Second

// Health answers 200 while a lock can be taken. The log has the reason when none can.
// It needs no token, so requests that overlap share one write to the store.
func Health(client *holdfast.Client) http.Handler {
	var pings singleflight.Group
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case result := <-pings.DoChan("", func() (any, error) { return nil, client.Ping(context.WithoutCancel(r.Context())) }):
			if result.Err == nil {
				fmt.Fprintln(w, "ok")
				return
			}
		case <-time.After(healthTimeout):
		}
		problem.Unavailable.New("no lock can be taken: the log has the reason").Write(w)
	})
}
