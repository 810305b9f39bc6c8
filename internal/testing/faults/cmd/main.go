//go:build unix

// Cmd runs the fault harness on one store.
package main

import "github.com/holdfast-lock/holdfast/internal/testing/faults"

func main() { faults.Main("go run ./internal/testing/faults/cmd", faults.Holdfast) }
