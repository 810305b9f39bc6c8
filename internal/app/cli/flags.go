//go:build unix

package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-lock/holdfast/internal/duration"
)

type durationFlag time.Duration

func (d *durationFlag) Type() string { return "duration" }

func (d *durationFlag) String() string {
	if *d == 0 {
		return "0"
	}
	return duration.Format(time.Duration(*d))
}

func (d *durationFlag) Set(text string) error {
	parsed, err := duration.Parse(text)
	*d = durationFlag(parsed)
	return err
}

// numberFlag reads decimal only, where the flag package would take 010 for 8.
type numberFlag int64

func (n *numberFlag) Type() string   { return "N" }
func (n *numberFlag) String() string { return strconv.FormatInt(int64(*n), 10) }

func (n *numberFlag) Set(text string) error {
	parsed, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil {
		return errors.New("write a whole number, such as 3")
	}
	*n = numberFlag(parsed)
	return nil
}

// oneArgument accepts exactly one argument and says what it should be.
func oneArgument(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("%s takes one %s, and got %d arguments", cmd.Name(), what, len(args))
		}
		return nil
	}
}

// needPositive refuses a duration flag that was given as 0.
func needPositive(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "0" {
			return fmt.Errorf("--%s must be more than 0, such as 30s", name)
		}
	}
	return nil
}
