package filestore

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/holdfast-lock/holdfast/driver"
)

// What a store's directory contains.
const (
	namesDir   = "names"   // state files, spread over up to 256 shards
	tokensDir  = "tokens"  // see tokenMarks
	waitersDir = "waiters" // see Store.listen
	sweepFile  = "sweep"   // see Store.startSweeps

	// draftSuffix marks a file or directory that is not yet in its place.
	draftSuffix = ".holdfast-draft"
)

// A directory is the root of a store. It makes files that all of the root's
// users can use, whatever the umask of the one who made them.
type directory struct {
	path string
	info fs.FileInfo
}

func openDirectory(path string) (directory, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(path, 0o700); err == nil {
			info, err = os.Stat(path)
		}
	}
	if err != nil {
		return directory{}, err
	}
	if !info.IsDir() {
		return directory{}, errors.New("it is not a directory")
	}
	d := directory{path, info}
	return d, d.makeDir(d.join(namesDir))
}

func (d directory) join(elems ...string) string {
	return filepath.Join(d.path, filepath.Join(elems...))
}

// statePath hashes the name, since file systems limit length and may fold case.
func (d directory) statePath(name string) string {
	sum := sha256.Sum256([]byte(name))
	digits := hex.EncodeToString(sum[:])
	return d.join(namesDir, digits[:2], digits[2:])
}

func (d directory) fileMode() fs.FileMode { return d.info.Mode().Perm() & 0o666 }

// dirMode leaves out the sticky bit, since users remove each other's idle files.
func (d directory) dirMode() fs.FileMode { return d.info.Mode() & (fs.ModePerm | fs.ModeSetgid) }

// makeDir makes a directory below the root, and its parents, unless it exists.
// It appears with its final permissions, so a kill cannot lock other users out.
func (d directory) makeDir(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if path == d.path {
		return driver.Refuse(errors.New("the lock directory " + path + " has been removed: make it again"))
	}
	if err := d.makeDir(filepath.Dir(path)); err != nil {
		return err
	}
	draft := draftBeside(path)
	if err := os.Mkdir(draft, 0o700); err != nil {
		return err
	}
	err := d.share(draft, d.dirMode())
	if err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		_ = os.Remove(draft) // or else a sweep does
		if _, missing := os.Stat(path); missing == nil {
			return nil // a rival was first
		}
	}
	return err
}

// makeFile makes a file unless it exists. It appears whole or not at all.
func (d directory) makeFile(path string, content []byte) error {
	draft := draftBeside(path)
	f, err := d.createIn(draft)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(draft) }() // or else a sweep does
	_, err = f.Write(content)
	if err = errors.Join(err, f.Close()); err != nil {
		return err
	}
	if err := d.share(draft, d.fileMode()); err != nil {
		return err
	}
	if err := os.Link(draft, path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// createIn creates a file, and its directory if need be. It tries more than
// twice because a sweep removes directories that are empty.
func (d directory) createIn(path string) (*os.File, error) {
	for attempt := 1; ; attempt++ {
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if !errors.Is(err, fs.ErrNotExist) || attempt == 10 {
			return f, err
		}
		if err := d.makeDir(filepath.Dir(path)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
}

func draftBeside(path string) string {
	return filepath.Join(filepath.Dir(path), rand.Text()+draftSuffix)
}

func isDraft(name string) bool { return strings.HasSuffix(name, draftSuffix) }

func isShard(name string) bool { return isHex(name, 2) }

func isStateFile(name string) bool { return isHex(name, 2*sha256.Size-2) }

func isHex(text string, digits int) bool {
	return len(text) == digits && strings.Trim(text, "0123456789abcdef") == ""
}

// namesIn lists a directory in no order. One that is missing is empty.
func namesIn(path string) ([]string, error) {
	f, err := os.Open(path)
	var names []string
	if err == nil {
		defer f.Close()
		names, err = f.Readdirnames(-1)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return names, err
}
