//go:build unix

package main

import (
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
)

// page asks a new server for its page, as a browser does, until the listing is whole.
func (b bench) page() {
	program := testserver.BuildHoldfast(b)
	if len(b.stores) == 0 {
		b.stores = []string{"redis", "etcd"}
	}
	b.onCrowds("The page", []string{"Done records", "Slowest answer, s", "Whole listing after, s"}, func(c crowd) []string {
		records := 36_000
		if strings.HasPrefix(c.url, "redis:") {
			records = 300_000
		}
		c.finishWork(records)
		_, err := c.clients[1].Acquire(context.Background(), "stuck-job")
		c.must(err)
		url := testserver.StartHoldfast(c, program, "serve", "--store", c.url).URL

		var slowest time.Duration
		for began := time.Now(); time.Since(began) < 5*time.Minute; time.Sleep(500 * time.Millisecond) {
			asked := time.Now()
			text := c.get(url)
			if slowest = max(slowest, time.Since(asked)); strings.Contains(text, "listing is partial") {
				continue
			}
			if held := strings.Index(text, "stuck-job"); held < 0 || held > strings.Index(text, "gift-") {
				c.Fatalf("the held name does not come first")
			}
			return []string{whole(float64(records)), decimals(2, slowest.Seconds()), decimals(1, time.Since(began).Seconds())}
		}
		c.Fatalf("the listing stayed partial")
		return nil
	})
}

func (b bench) get(url string) string {
	response, err := http.Get(url)
	b.must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if b.must(err); response.StatusCode != http.StatusOK {
		b.Fatalf("%s answered %s", url, response.Status)
	}
	return string(text)
}
