package filestore

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
)

func TestRemovedDirectoryIsRefusedUntilItIsMadeAgain(t *testing.T) {
	h := newHost(t)
	h.open(t).cycle("a")
	h.reboot(time.Minute) // after which tokens are ahead of the clock
	s := h.open(t)
	before := s.cycle("a")

	check(t, os.RemoveAll(h.dir))
	s.wantRefused("a", h.dir, "has been removed")
	if exists(h.dir) {
		t.Fatal("the store made the directory again")
	}
	check(t, os.Mkdir(h.dir, 0o700))
	after := s.cycle("a")
	if other := h.open(t).cycle("b"); after <= before || other <= before {
		t.Fatalf("the tokens %d and %d follow %d", after, other, before)
	}
}

func TestSomethingElseInPlaceOfAStateFileIsRefused(t *testing.T) {
	s := open(t, t.TempDir())
	check(t, os.MkdirAll(s.dir.statePath("a"), 0o700))
	s.wantRefused("a", s.dir.statePath("a"))
	check(t, os.WriteFile(filepath.Dir(s.dir.statePath("b")), nil, 0o600))
	s.wantRefused("b", s.dir.statePath("b"))
}

func TestOnlyWhatNeedsAPersonIsPermanent(t *testing.T) {
	for errno, permanent := range map[syscall.Errno]bool{
		syscall.EROFS: true, syscall.EACCES: true, syscall.ELOOP: true,
		syscall.ENOSPC: false, syscall.EDQUOT: false, syscall.EMFILE: false,
	} {
		err := &fs.PathError{Op: "open", Path: "file", Err: errno}
		if driver.IsPermanent(explain(err)) != permanent || driver.IsPermanent(explainOpening("dir", err)) != permanent {
			t.Errorf("%v: want IsPermanent = %t", err, permanent)
		}
	}
}
