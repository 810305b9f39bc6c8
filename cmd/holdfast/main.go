//go:build unix

// Command holdfast runs commands under a distributed lock, inspects locks, and
// guards web applications. Run "holdfast help" for its use.
package main

import (
	"os"

	"github.com/holdfast-lock/holdfast/internal/app/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
