package filestore

import (
	"bufio"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// A notifier wakes this store's waiters. It is a named pipe, made at the first wait,
// to which whoever grants a waiter writes its id. A notice is only a hint, so
// every failure here leaves the waiter to poll.
type notifier struct {
	dir  directory
	name string

	mu        sync.Mutex
	listeners map[string]chan struct{} // by the waiter's id
	pipe      *os.File
	stopped   chan struct{} // closed when the pipe's reader has returned
	closed    bool
}

// stopLine is the line that stops a notifier's reader. Closing the pipe does not
// interrupt a read on every system.
const stopLine = "."

func (n *notifier) init(dir directory) {
	n.dir, n.name, n.listeners = dir, rand.Text(), map[string]chan struct{}{}
}

func (n *notifier) path(name string) string { return n.dir.join(waitersDir, filepath.Base(name)) }

// listen returns a waiter's channel, and whether other processes can write to it.
func (n *notifier) listen(id string) (notified <-chan struct{}, reachable bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.pipe != nil {
		if _, err := os.Lstat(n.path(n.name)); errors.Is(err, fs.ErrNotExist) {
			go stopReader(n.pipe, n.stopped) // nobody can write to a pipe that was removed
			n.pipe = nil
		}
	}
	if n.pipe == nil && !n.closed {
		if pipe, err := n.dir.makePipe(n.path(n.name)); err == nil {
			n.pipe, n.stopped = pipe, make(chan struct{})
			go n.read(pipe, n.stopped)
		}
	}
	n.listeners[id] = make(chan struct{}, 1)
	return n.listeners[id], n.pipe != nil
}

func (n *notifier) forget(id string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.listeners, id)
}

func (n *notifier) read(pipe *os.File, stopped chan<- struct{}) {
	defer close(stopped)
	for lines := bufio.NewScanner(pipe); lines.Scan() && lines.Text() != stopLine; {
		n.wake(lines.Text())
	}
}

func (n *notifier) wake(id string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	select {
	case n.listeners[id] <- struct{}{}:
	default:
	}
}

// notify wakes waiters, given the name of each one's pipe by its id.
func (n *notifier) notify(waiters map[string]string) {
	for id, name := range waiters {
		if name == n.name {
			n.wake(id)
		} else {
			writeToPipe(n.path(name), id+"\n")
		}
	}
}

func (n *notifier) close() {
	n.mu.Lock()
	pipe := n.pipe
	n.closed, n.pipe = true, nil
	n.mu.Unlock()
	if pipe == nil {
		return
	}
	_ = os.Remove(n.path(n.name)) // or else a sweep does
	stopReader(pipe, n.stopped)
}

func stopReader(pipe *os.File, stopped <-chan struct{}) {
	if _, err := pipe.WriteString("\n" + stopLine + "\n"); err == nil {
		<-stopped
	}
	_ = pipe.Close() // it holds only hints
}
