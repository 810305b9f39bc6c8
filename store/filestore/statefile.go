package filestore

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/queue"
	"github.com/holdfast-lock/holdfast/store/internal/engine"
)

// A stateFile is a name's file, open.
type stateFile struct {
	*os.File
	path string
	info fs.FileInfo
}

// A state is what a name's file holds, as of the moment it was read.
type state struct {
	name  string
	queue *queue.State
	pipes map[string]string // the pipe of each waiter, by its id
	saved header
	read  stamp
	// misdated is set if the saved stamp would give a wrong time, now or after a reboot.
	misdated bool
	torn     bool // a power cut ruined the file, which counts as blank
}

func (st *state) now() queue.Time { return st.read.Now }

func (s *Store) blankState() *state {
	now := s.clock.fresh()
	return &state{queue: new(queue.State), pipes: map[string]string{}, saved: blankHeader(now), read: now}
}

// load reads a file. Without the file's lock, an edit under way can make it
// report damage.
func (s *Store) load(f *stateFile) (*state, error) {
	start := make([]byte, minFileSize)
	n, err := f.ReadAt(start, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	start = start[:n]

	st := s.blankState()
	if st.saved, err = decodeHeader(start); err != nil {
		neverWritten := len(bytes.Trim(start[:min(n, headerSize)], "\x00")) == 0
		return s.recoverOrRefuse(f, neverWritten, err)
	}
	body, err := f.readBody(st.saved, start)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if err != nil {
		err = errors.New("it is cut short")
	} else {
		err = st.decodeBody(body)
	}
	if err == nil && st.name != "" && s.dir.statePath(st.name) != f.path {
		err = errors.New("it belongs to another name")
	}
	if err != nil {
		return s.recoverOrRefuse(f, !st.saved.Durable && st.saved.Written.Boot != s.clock.boot, err)
	}
	st.read, st.misdated = s.clock.after(st.saved.Written)
	return st, nil
}

func (f *stateFile) readBody(h header, start []byte) ([]byte, error) {
	if h.Length > f.info.Size() || h.Offset > f.info.Size()-h.Length {
		return nil, io.EOF
	}
	if end := h.Offset + h.Length; end <= int64(len(start)) {
		return start[h.Offset:end], nil
	}
	body := make([]byte, h.Length)
	_, err := f.ReadAt(body, h.Offset)
	return body, err
}

// recoverOrRefuse decides about a file that does not decode. A power cut can
// leave unsynced writes half done, but it also ends every holder, so such a file
// counts as blank. Any other may hide a holder or a record.
func (s *Store) recoverOrRefuse(f *stateFile, unsynced bool, damage error) (*state, error) {
	switch {
	case errors.Is(damage, queue.ErrNewerFormat):
		return nil, driver.Refuse(fmt.Errorf("the state file %s has %w", f.path, damage))
	case unsynced && s.clock.beforeBoot(f.info.ModTime()):
		st := s.blankState()
		st.torn = true
		return st, nil
	default:
		return nil, driver.Refuse(fmt.Errorf(
			"the state file %s is damaged (%w): make sure that nothing holds its name, then delete the file, which also forgets its run-once record",
			f.path, damage))
	}
}

// save writes st to its locked file, in a slot of at least room times its size.
// After an error the file has the old state or the new one.
func (f *stateFile) save(st *state, room int64) error {
	if st.torn {
		if _, err := f.WriteAt(blankFile(st.read), 0); err != nil {
			return err
		}
	}
	body, old := st.encodeBody(), st.saved
	h := header{
		Format: fileFormat, Written: st.read, SlotSize: old.SlotSize, Offset: headerSize,
		Length: int64(len(body)), Checksum: checksum(body), Durable: st.queue.Record != nil,
	}
	if need := room * h.Length; need > old.SlotSize {
		// Doubling puts the new second slot beyond both old ones. The padding
		// claims its disk space now, while failing is still harmless.
		h.SlotSize = max(need, 2*old.SlotSize)
		h.Offset += h.SlotSize
		grown := make([]byte, 2*(h.SlotSize-old.SlotSize))
		copy(grown[h.SlotSize-2*old.SlotSize:], body)
		if _, err := f.WriteAt(grown, headerSize+2*old.SlotSize); err != nil {
			return fmt.Errorf("%w: %w", engine.ErrNoRoom, err)
		}
	} else {
		if old.Offset == headerSize {
			h.Offset += h.SlotSize
		}
		if _, err := f.WriteAt(body, h.Offset); err != nil {
			return err
		}
	}

	if h.Durable || old.Durable {
		return f.commitDurably(h, !old.Durable)
	}
	_, err := f.WriteAt(h.encode(), 0)
	return err
}

func (f *stateFile) commitDurably(h header, first bool) error {
	if err := syncFile(f.File); err != nil {
		return err
	}
	if first {
		shard := filepath.Dir(f.path)
		if err := errors.Join(syncDir(shard), syncDir(filepath.Dir(shard))); err != nil {
			return err
		}
	}
	if _, err := f.WriteAt(h.encode(), 0); err != nil {
		return err
	}
	return syncFile(f.File)
}

// syncFile is a variable so that tests can see what a power cut would leave.
var syncFile = (*os.File).Sync
