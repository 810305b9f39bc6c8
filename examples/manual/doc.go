// Package manual has only tests. They run each code block of the README and the
// manual from the page's own text, with nothing changed but addresses, paths and
// the length of a long run.
package manual
