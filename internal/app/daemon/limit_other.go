//go:build !unix

package daemon

func openFileLimit() int { return 0 }
