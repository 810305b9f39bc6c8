//go:build unix && !linux

package testserver

import "syscall"

// dieWithParent needs a parent-death signal, which only Linux has.
func dieWithParent(*syscall.SysProcAttr) {}
