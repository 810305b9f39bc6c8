//go:build unix

package filestore

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// openFile follows no link that another user of the directory may have left,
// and does not wait if it finds a pipe.
func openFile(path string, flag int) (*os.File, error) {
	return os.OpenFile(path, flag|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
}

func tryLock(f *os.File) error {
	err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) || errors.Is(err, unix.EINTR) {
		return errLocked
	}
	if err != nil {
		return &fs.PathError{Op: "flock", Path: f.Name(), Err: err}
	}
	return nil
}

func unlock(f *os.File) { _ = unix.Flock(int(f.Fd()), unix.LOCK_UN) }

func syncDir(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return syncFile(f)
}

// share gives a new file its mode. Root also gives it to the directory's owner,
// whom one run under sudo would otherwise lock out.
func (d directory) share(path string, mode fs.FileMode) error {
	f, err := openFile(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	if owner, ok := d.info.Sys().(*syscall.Stat_t); ok && os.Geteuid() == 0 {
		_ = f.Chown(int(owner.Uid), int(owner.Gid)) // a container's root may not
	}
	return f.Chmod(mode)
}

// makePipe opens its pipe for writing too, so that reads never meet the end.
func (d directory) makePipe(path string) (*os.File, error) {
	if err := d.makeDir(filepath.Dir(path)); err != nil {
		return nil, err
	}
	if err := unix.Mkfifo(path, 0o600); err != nil {
		return nil, err
	}
	err := d.share(path, d.fileMode())
	var pipe *os.File
	if err == nil {
		pipe, err = os.OpenFile(path, os.O_RDWR|unix.O_NOFOLLOW, 0)
	}
	if err != nil {
		_ = os.Remove(path) // or else a sweep does
	}
	return pipe, err
}

// writeToPipe never blocks, and reports whether the pipe is known to have no
// reader. It avoids os.File, which would wait for a frozen reader to make room.
func writeToPipe(path, text string) (abandoned bool) {
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return errors.Is(err, unix.ENXIO)
	}
	defer func() { _ = unix.Close(fd) }()
	var info unix.Stat_t
	if text != "" && unix.Fstat(fd, &info) == nil && info.Mode&unix.S_IFMT == unix.S_IFIFO {
		_, _ = unix.Write(fd, []byte(text))
	}
	return false
}
