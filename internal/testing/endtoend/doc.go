// Package endtoend tests the built command on real servers: beside the binaries of
// earlier releases, and under a server's connection limit.
package endtoend
