//go:build unix

package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
)

const holdTime = 200 * time.Microsecond

var (
	solo       = workload{name: "solo", about: "1 caller", clients: 1, callers: 1}
	spread     = workload{name: "spread", about: "256 callers, distinct names", clients: 1, callers: 256}
	hot        = workload{name: "hot", about: "8 clients × 4 callers, one name", clients: 8, callers: 4, oneName: true, hold: holdTime}
	herd       = workload{name: "herd", about: "32 clients × 8 callers, one name", clients: 32, callers: 8, oneName: true, hold: holdTime}
	soloAndFar = workload{name: "solo and far", about: "0.5 ms added to each round trip", clients: 1, callers: 1, delay: time.Millisecond / 2}
	hotAndFar  = workload{name: "hot and far", about: "1 ms added to each round trip", clients: 8, callers: 4, oneName: true, hold: holdTime, delay: time.Millisecond}
)

func (b bench) onRedis(workloads ...workload) {
	server := testserver.StartRedis(b)
	requests := func() int64 {
		info, err := server.Do("INFO", "stats")
		b.must(err)
		var reads int64
		_, rest, _ := strings.Cut(info, "total_reads_processed:")
		_, err = fmt.Sscan(rest, &reads)
		b.must(err)
		return reads
	}

	var panels []panel
	for _, w := range workloads {
		addr := server.Addr
		if w.delay > 0 {
			proxy := testserver.NewProxy(b, addr)
			proxy.Set(testserver.Fault{Delay: w.delay / 2})
			addr = proxy.Addr
		}
		contenders := append([]contender{b.holdfast("redis://" + addr)}, b.peers(addr, w.oneName)...)
		results := b.compare(contenders, w, requests)
		b.tabulate(w, contenders, results)

		rates, waits := panel{title: w.name + ": cycles a second"}, panel{title: w.name + ": p99 wait in ms, less is better"}
		for i, r := range results {
			rates.bars, waits.bars = append(rates.bars, bar{contenders[i].name, r.rate}), append(waits.bars, bar{contenders[i].name, r.p99})
		}
		if panels = append(panels, rates); w.oneName {
			panels = append(panels, waits)
		}
	}
	if b.chart != "" {
		b.must(os.WriteFile(b.chart, draw(panels), 0o600))
	}
}

// tabulate takes Holdfast first.
func (b bench) tabulate(w workload, contenders []contender, results []result) {
	b.header(w.name+": "+w.about, "Cycles a second", "p99 wait, ms", "Fairness", "Round trips", "Overlaps")
	best := results[1]
	for i, r := range results {
		b.row(contenders[i].name, whole(r.rate), decimals(1, r.p99), decimals(3, r.fairness), decimals(2, r.requests), strconv.FormatInt(r.overlaps, 10))
		if i > 0 {
			best.rate, best.p99 = max(best.rate, r.rate), min(best.p99, r.p99)
		}
	}
	b.row("**Holdfast to the best peer**", ratio(results[0].rate, best.rate), ratio(results[0].p99, best.p99), "", "", "")
	b.wantNoOverlap(results[0])
}

func (b bench) wantNoOverlap(r result) {
	if r.overlaps > 0 {
		b.Fatalf("Holdfast let %d holders overlap", r.overlaps)
	}
}
