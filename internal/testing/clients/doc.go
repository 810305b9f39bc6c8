// Package clients runs one set of scenarios on the PHP, Python and Node clients, each installed
// from its release package, against a real server.
//
// Each script in testdata takes a scenario's name, works in the current directory, and prints
// how it ended: "ok" or the kind of its error.
package clients
