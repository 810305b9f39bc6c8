package filestore

import (
	"io/fs"
	"path/filepath"
	"testing"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/drivertest"
)

func TestConformance(t *testing.T) {
	if testing.Short() {
		t.Skip("files cannot be tested in fake time")
	}
	const sweepEvery = time.Second
	drivertest.Run(t, drivertest.Harness{
		IdleBound:  idleBound,
		IdleWithin: 3 * sweepEvery,
		NewSpace: func(t *testing.T) drivertest.Space {
			dir := t.TempDir()
			return drivertest.Space{
				Open: func(t *testing.T) driver.Store {
					store, err := newStore(dir, systemClock(), sweepEvery)
					if err != nil {
						t.Fatal(err)
					}
					return store
				},
				Size: func(*testing.T) int { return len(contents(dir)) },
			}
		},
	})
}

// idleBound counts three directories, the sweep file, a floor and a ceiling.
const idleBound = 6

// contents lists the files and directories below dir.
func contents(dir string) (paths []string) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err == nil && path != dir {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}
