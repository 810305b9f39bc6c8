package guard

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"

	"github.com/holdfast-lock/holdfast/internal/duration"
)

// A Duration is read as on the command line.
type Duration time.Duration

// UnmarshalYAML implements [yaml.Unmarshaler].
func (d *Duration) UnmarshalYAML(node *yaml.Node) error {
	parsed, err := duration.Parse(node.Value)
	*d = Duration(parsed)
	return atLine(node.Line, err)
}

// A Size is a number of bytes, such as 4096 or 8MiB. It is also a flag's value.
type Size int64

const largestBody = 1 << 30

// Set reads a size.
func (s *Size) Set(text string) error {
	n, err := humanize.ParseBytes(strings.TrimSpace(text))
	if err != nil || n == 0 || n > largestBody || strings.Contains(text, ",") {
		return fmt.Errorf("%.64q is not a size from 1 byte to 1GiB: write it like 4096, 64KiB or 8MB", text)
	}
	*s = Size(n)
	return nil
}

func (s *Size) String() string { return humanize.IBytes(uint64(*s)) }

// Type names the flag's value in help.
func (s *Size) Type() string { return "size" }

// UnmarshalYAML implements [yaml.Unmarshaler].
func (s *Size) UnmarshalYAML(node *yaml.Node) error { return atLine(node.Line, s.Set(node.Value)) }

func atLine(line int, err error) error {
	if err == nil || line == 0 {
		return err
	}
	return fmt.Errorf("line %d: %w", line, err)
}

// A List is several texts, or one without brackets.
type List []string

// UnmarshalYAML implements [yaml.Unmarshaler].
func (l *List) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.SequenceNode {
		*l = List{""}
		return node.Decode(&(*l)[0])
	}
	err := node.Decode((*[]string)(l))
	if err == nil && (len(*l) == 0 || len(*l) != len(node.Content)) {
		return atLine(node.Line, errors.New("the list is empty, or has an empty item"))
	}
	return err
}

// word is a keyword as people type it.
func word(text string) string { return strings.ToLower(strings.TrimSpace(text)) }
