//go:build unix

package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/internal/app/watchdog"
	"github.com/holdfast-lock/holdfast/internal/safetext"
)

const unknownAdvice = "check whether the work happened; 'holdfast forget' lets it run again"

// repeatOnce answers a run whose work has a record already.
func repeatOnce(recorded *holdfast.RecordedError, quiet bool) error {
	result, err := recorded.Result()
	if errors.Is(err, holdfast.ErrUnknownOutcome) {
		return exitWith(exitUnknown, fmt.Errorf("%w\n%s", err, unknownAdvice))
	}
	if !quiet {
		say("nothing to run: %v", recorded)
	}
	if err != nil {
		return exitWith(0, err)
	}
	if err := printResult(result.Value); err != nil {
		return exitWith(exitIOError, err)
	}
	return nil
}

func newResultFile() (string, error) {
	file, err := os.CreateTemp("", "holdfast-result-")
	if err != nil {
		return "", exitWith(exitIOError, fmt.Errorf("cannot make the file for the result: %w", err))
	}
	return file.Name(), file.Close()
}

// finishOnce records how the command ended and releases the lease.
func finishOnce(ctx context.Context, lease *holdfast.Lease, ending watchdog.Ending, signalled bool, resultFile string) error {
	code := exitCodeOf(ending.Status)
	// A shell reports a child that a signal killed as 128 plus the signal.
	const highestSignal = 31
	killed := ending.Status.Signaled() || (code > exitSignalBase && code <= exitSignalBase+highestSignal)
	// A command that catches a signal may exit with any code, however far it got.
	cutShort := signalled || ending.Interrupted || ending.Stopped != watchdog.NotStopped || ending.Survivors
	switch {
	case cutShort || killed || code == exitUnknown:
		say("the outcome of %q is now unknown: %s", lease.Name(), unknownAdvice)
		return releaseAfter(ctx, lease, ending)
	case code == 0:
		result, readErr := readResult(resultFile)
		err := lease.Complete(ctx, result)
		if len(result) <= holdfast.MaxResultSize {
			readErr = errors.Join(readErr, printResult(result))
		}
		return errors.Join(err, readErr)
	default:
		return lease.Fail(ctx)
	}
}

// readResult reads just enough to tell a result that is too large.
func readResult(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("the work counts as done, with an empty result: %w", err)
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, holdfast.MaxResultSize+1))
}

func printResult(result []byte) error {
	if len(result) == 0 {
		return nil
	}
	if term.IsTerminal(int(os.Stdout.Fd())) {
		result = []byte(safetext.Block(string(result)))
	}
	_, err := os.Stdout.Write(result)
	return err
}
