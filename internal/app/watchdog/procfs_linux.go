package watchdog

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
)

// A stat is what /proc says of a process.
type stat struct {
	process
	parent int
	born   uint64 // in clock ticks since boot
}

func readStat(pid int) (s stat, ok bool) {
	data, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The name stands between brackets, and may hold any.
	open, shut := bytes.IndexByte(data, '('), bytes.LastIndexByte(data, ')')
	if err != nil || open < 0 || shut < open {
		return s, false
	}
	const state, parent, group, session, born = 0, 1, 2, 3, 19
	fields := bytes.Fields(data[shut+1:])
	if len(fields) <= born {
		return s, false
	}
	s.pid, s.name, s.zombie = pid, string(data[open+1:shut]), string(fields[state]) == "Z"
	_, err = fmt.Sscan(fmt.Sprintf("%s %s %s %s", fields[parent], fields[group], fields[session], fields[born]), &s.parent, &s.group, &s.session, &s.born)
	return s, err == nil
}

// procIsOurs is false if /proc belongs to another PID namespace, whose numbers mean
// other processes here.
func procIsOurs() bool {
	self, _ := os.Readlink("/proc/self")
	return self == strconv.Itoa(os.Getpid())
}

// descendants leaves out the children born before a time, and theirs.
func descendants(bornAfter uint64) (found []process) {
	if !procIsOurs() {
		return nil
	}
	entries, _ := os.ReadDir("/proc") // what it has read before an error still counts
	self, children := os.Getpid(), map[int][]process{}
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if s, ok := readStat(pid); ok && (s.parent != self || s.born >= bornAfter) {
				children[s.parent] = append(children[s.parent], s.process)
			}
		}
	}
	found = children[self]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].pid]...)
		delete(children, found[i].pid) // the readings are of different instants, and could form a ring
	}
	return found
}

func birthOf(pid int) uint64 {
	s, _ := readStat(pid)
	return s.born
}

// Ancestors returns the ids of this process's parent, its parent, and so on.
func Ancestors() (pids []int) {
	for pid := os.Getppid(); pid > 0 && procIsOurs(); {
		pids = append(pids, pid)
		s, _ := readStat(pid)
		pid = s.parent
	}
	return pids
}
