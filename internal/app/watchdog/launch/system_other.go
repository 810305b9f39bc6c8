//go:build unix && !linux

package launch

import "os"

func executable() (string, error) { return os.Executable() }

// AdoptOrphans does nothing, since only Linux can.
func AdoptOrphans() {}
