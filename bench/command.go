//go:build unix

package main

import (
	"os/exec"
	"path/filepath"
	"time"

	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
)

func (b bench) command() {
	dir := testserver.Dir(b)
	commands := [][]string{
		{testserver.BuildHoldfast(b), "run", "--store", "file://" + filepath.Join(dir, "locks"), "job", "true"},
		{testserver.Program(b, "flock"), filepath.Join(dir, "job"), "true"},
	}
	times := make([][]float64, len(commands))
	for range 60 * b.rounds {
		for i, command := range commands {
			began := time.Now()
			b.must(exec.Command(command[0], command[1:]...).Run())
			times[i] = append(times[i], time.Since(began).Seconds()*1000)
		}
	}
	ours, flock := median(times[0]), median(times[1])
	b.header("Running `true` under a lock", "`holdfast run`", "`flock`", "Ratio")
	b.row("Milliseconds", decimals(1, ours), decimals(1, flock), ratio(ours, flock))
}
