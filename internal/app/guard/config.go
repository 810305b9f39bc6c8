package guard

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"

	"github.com/holdfast-lock/holdfast/internal/duration"
)

// Config is the guard's configuration file. The keys are part of the compatibility
// promise.
type Config struct {
	Listen            string        `yaml:"listen"`
	Admin             string        `yaml:"admin"`
	Upstream          string        `yaml:"upstream"`
	MaxBody           Size          `yaml:"max_body"`
	MaxWaiters        int           `yaml:"max_waiters"`
	MaxWaitersPerName int           `yaml:"max_waiters_per_name"`
	Routes            []RouteConfig `yaml:"routes"`
}

// RouteConfig is one guarded route.
type RouteConfig struct {
	Route         string    `yaml:"route"`
	Name          string    `yaml:"name"`
	Wait          Duration  `yaml:"wait"`
	MaxWork       *Duration `yaml:"max_work"`
	Once          *Duration `yaml:"once"`
	Idempotency   *Duration `yaml:"idempotency"`
	KeyOptional   bool      `yaml:"key_optional"`
	Rerun         bool      `yaml:"rerun"`
	Exact         bool      `yaml:"exact"`
	Allow         string    `yaml:"allow"`
	OtherMethods  string    `yaml:"other_methods"`
	SuccessStatus []int     `yaml:"success_status"`
	SuccessBody   string    `yaml:"success_body"`
	FailureBody   string    `yaml:"failure_body"`

	line int // in the file, or 0
}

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

const maxConfigSize = 1 << 20

// ReadConfig reads a configuration file. [New] checks what it means.
func ReadConfig(file io.Reader) (Config, error) {
	var config Config
	text, err := io.ReadAll(io.LimitReader(file, maxConfigSize+1))
	if err != nil {
		return config, err
	}
	if len(text) > maxConfigSize {
		return config, errors.New("the file is larger than 1 MiB")
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	switch err := decoder.Decode(&config); {
	case errors.Is(err, io.EOF):
		return config, errors.New("the file is empty")
	case err != nil:
		return config, explain(err)
	}
	var rest yaml.Node
	if err := decoder.Decode(&rest); !errors.Is(err, io.EOF) && (err != nil || rest.Content[0].Tag != "!!null") {
		return config, errors.New("the file has more than one YAML document: put all routes under one routes key")
	}

	var positions struct {
		Routes []yaml.Node `yaml:"routes"`
	}
	if err := yaml.Unmarshal(text, &positions); err != nil {
		return config, explain(err)
	}
	given := 0
	for _, node := range positions.Routes {
		if node.Tag == "!!null" {
			return config, atLine(node.Line, errors.New("the route is empty"))
		}
		// A key with no value would otherwise pass for one left out, and "once:" for a plain lock.
		for i := 1; i < len(node.Content); i += 2 {
			if key := node.Content[i-1]; node.Content[i].Tag == "!!null" {
				return config, atLine(key.Line, fmt.Errorf("%s has no value", key.Value))
			}
		}
		config.Routes[given].line = node.Line
		given++
	}
	return config, nil
}

// explain words the YAML library's errors for someone who does not know its types.
func explain(err error) error {
	text := strings.TrimPrefix(strings.TrimPrefix(err.Error(), "yaml: "), "unmarshal errors:\n  ")
	text = regexp.MustCompile(`field (.*) not found in type \S+`).ReplaceAllString(text, `unknown key "$1"`)
	return errors.New(strings.NewReplacer(
		"cannot unmarshal !!map into string", "put text that starts with { in quotes",
		"found character that cannot start any token", "YAML does not allow a character here, such as a tab in the indentation or an unquoted @ or `",
		"into []int", "into a list, such as [200, 302]",
		"into []guard.RouteConfig", "into a list of routes, each starting with a dash",
		"into guard.RouteConfig", "into a route, which has the keys route and name",
		"into guard.Config", "into keys such as upstream and routes",
	).Replace(text))
}
