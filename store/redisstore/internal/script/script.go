// Package script is what the Lua scripts of a single server and of a quorum have in
// common: how they are called, and the forms of their arguments and replies.
package script

import (
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-lock/holdfast/driver"
)

// A Script holds its strings as command arguments, so that a call does not allocate for them.
type Script struct{ Source, Digest any }

// New returns the script with a source.
func New(source string) Script {
	digest := sha1.Sum([]byte(source))
	return Script{source, hex.EncodeToString(digest[:])}
}

// A Call is a command that go-redis never sends twice, whatever its options. A resent
// release would find nothing, and be taken for a lost lease.
type Call struct{ *redis.Cmd }

// NoRetry is what go-redis asks.
func (Call) NoRetry() bool { return true }

// ErrBadReply is the error for a reply of the wrong shape.
var ErrBadReply = errors.New("the reply is not one that Holdfast's script gives")

// Unreadable is the kind under which a listing shows a key that a script refuses.
const Unreadable = "unreadable lock in a newer or damaged Holdfast format"

// Fields is a list from a script. A field that is missing or of another type reads as zero.
type Fields []any

// FieldsOf returns nil for a reply that is no list.
func FieldsOf(reply any) Fields {
	list, _ := reply.([]any)
	return list
}

func field[T any](f Fields, i int) (value T) {
	if i < len(f) {
		value, _ = f[i].(T)
	}
	return value
}

// Text returns a string.
func (f Fields) Text(i int) string { return field[string](f, i) }

// Number returns an integer.
func (f Fields) Number(i int) int64 { return field[int64](f, i) }

// List returns a nested list.
func (f Fields) List(i int) Fields { return field[[]any](f, i) }

// From returns the fields from the i-th on.
func (f Fields) From(i int) Fields { return f[min(i, len(f)):] }

// Duration returns a count of units, or 0 if that is negative.
func (f Fields) Duration(i int, unit time.Duration) time.Duration {
	return time.Duration(max(f.Number(i), 0)) * unit
}

// FormatOwner returns the stored form of an owner, into which no script looks.
func FormatOwner(o driver.Owner) string {
	return strconv.Itoa(o.PID) + " " + strconv.Itoa(len(o.Host)) + " " + o.Host + o.Text
}

// ParseOwner reads what FormatOwner wrote.
func ParseOwner(text string) (owner driver.Owner) {
	pid, text, _ := strings.Cut(text, " ")
	length, text, _ := strings.Cut(text, " ")
	owner.PID, _ = strconv.Atoi(pid)
	n, _ := strconv.Atoi(length)
	n = min(max(n, 0), len(text))
	owner.Host, owner.Text = text[:n], text[n:]
	return owner
}

// RoundUp counts the units that cover d.
func RoundUp(d, unit time.Duration) int64 {
	if d%unit > 0 {
		return int64(d/unit) + 1
	}
	return int64(d / unit)
}

// Milliseconds rounds up, so that nothing expires early.
func Milliseconds(d time.Duration) int64 { return RoundUp(d, time.Millisecond) }

// Flag is an argument that is empty for false.
func Flag(set bool) string {
	if set {
		return "1"
	}
	return ""
}
