package filestore

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"syscall"

	"github.com/holdfast-lock/holdfast/driver"
)

var (
	errClosed     = driver.Refuse(errors.New("the file store is closed"))
	errNotRegular = errors.New("not a regular file")
)

// explain adds the remedy to errors of the file system that need a person.
func explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrPermission):
		return driver.Refuse(fmt.Errorf("%w; users who share a lock directory need it to belong to their group, with mode 2770, before its first use", err))
	case errors.Is(err, syscall.EROFS):
		return driver.Refuse(fmt.Errorf("%w; mount it for writing, or name another directory", err))
	case isAny(err, errNotRegular, syscall.EISDIR, syscall.ENOTDIR, syscall.ELOOP):
		return driver.Refuse(fmt.Errorf("%w; something that Holdfast did not make is in the way, so remove it", err))
	default:
		return err
	}
}

// explainOpening refuses for good unless the host is only short of something.
func explainOpening(path string, err error) error {
	if isAny(err, syscall.ENOSPC, syscall.EDQUOT, syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM) {
		return driver.RefuseForNow(fmt.Errorf("cannot keep locks in %s for now: %w", path, err))
	}
	return driver.Refuse(fmt.Errorf("cannot keep locks in %s: %w; name a directory that this user can write", path, err))
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}
