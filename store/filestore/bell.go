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

// A bell wakes this store's waiters. It is a named pipe, made at the first wait,
// to which whoever grants a waiter writes its id. A ring is only a hint, so
// every failure here leaves the waiter to poll.
type bell struct {
	dir  directory
	name string

	mu        sync.Mutex
	listeners map[string]chan struct{} // by the waiter's id
	pipe      *os.File
	stopped   chan struct{} // closed when the pipe's reader has returned
	closed    bool
}

// hangUp is the line that stops a bell's reader. Closing the pipe does not
// interrupt a read on every system.
const hangUp = "."

func (b *bell) init(dir directory) {
	b.dir, b.name, b.listeners = dir, rand.Text(), map[string]chan struct{}{}
}

func (b *bell) path(name string) string { return b.dir.join(waitersDir, filepath.Base(name)) }

// listen returns a waiter's channel, and whether other processes can ring it.
func (b *bell) listen(id string) (rung <-chan struct{}, audible bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pipe != nil && !b.closed {
		if _, err := os.Lstat(b.path(b.name)); errors.Is(err, fs.ErrNotExist) {
			go stopReader(b.pipe, b.stopped) // nobody can ring a pipe that was removed
			b.pipe = nil
		}
	}
	if b.pipe == nil && !b.closed {
		if pipe, err := b.dir.makePipe(b.path(b.name)); err == nil {
			b.pipe, b.stopped = pipe, make(chan struct{})
			go b.read(pipe, b.stopped)
		}
	}
	b.listeners[id] = make(chan struct{}, 1)
	return b.listeners[id], b.pipe != nil
}

func (b *bell) forget(id string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.listeners, id)
}

func (b *bell) read(pipe *os.File, stopped chan<- struct{}) {
	defer close(stopped)
	for lines := bufio.NewScanner(pipe); lines.Scan() && lines.Text() != hangUp; {
		b.wake(lines.Text())
	}
}

func (b *bell) wake(id string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	select {
	case b.listeners[id] <- struct{}{}:
	default:
	}
}

// ring wakes waiters, given the name of each one's bell by its id.
func (b *bell) ring(waiters map[string]string) {
	for id, name := range waiters {
		if name == b.name {
			b.wake(id)
		} else {
			writeToPipe(b.path(name), id+"\n")
		}
	}
}

func (b *bell) close() {
	b.mu.Lock()
	b.closed = true
	pipe := b.pipe
	b.mu.Unlock()
	if pipe == nil {
		return
	}
	_ = os.Remove(b.path(b.name)) // or else the sweeper does
	stopReader(pipe, b.stopped)
}

func stopReader(pipe *os.File, stopped <-chan struct{}) {
	if _, err := pipe.WriteString("\n" + hangUp + "\n"); err == nil {
		<-stopped
	}
	_ = pipe.Close() // it holds only hints
}
