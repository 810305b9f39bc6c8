//go:build unix

package check

import (
	"cmp"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/holdfast-lock/holdfast/internal/testing/faults/history"
)

// onceModel is a register that is written once. Its state is the id of the call
// whose result is stored, and its input is a call. Porcupine's API is untyped.
var onceModel = porcupine.Model{
	Init: func() any { return "" },
	Step: func(state, input, _ any) (bool, any) {
		stored, op := state.(string), input.(*history.Op)
		switch {
		case op.Outcome == history.Repeat:
			return stored == op.Result, stored
		case op.Outcome == history.Done:
			return stored == "", op.ID
		case op.Worked != history.Never: // not known to be recorded: it may be, at any later time
			return true, cmp.Or(stored, op.ID)
		default: // it was let in, and its work failed
			return stored == "", stored
		}
	},
}

func (c *checker) once(name string, ops []*history.Op) {
	// No record of the name can expire within this span.
	first := slices.MinFunc(ops, func(a, b *history.Op) int { return cmp.Compare(a.Called, b.Called) }).Called
	kept := history.Span{From: first, To: first + c.OnceKeep}

	var calls []porcupine.Operation
	var workers []string
	var last history.Time
	for _, op := range ops {
		if op.Worked < kept.To {
			workers, last = append(workers, op.ID), max(last, op.Worked)
		}
		returned := history.Never
		switch {
		case op.Ended < kept.To && (op.Outcome == history.Repeat || op.Outcome == history.Done):
			returned, last = op.Ended, max(last, op.Ended)
		case op.Worked < kept.To:
		case op.Granted < kept.To && op.Worked == history.Never:
			returned, last = op.Granted, max(last, op.Granted)
		default:
			continue
		}
		calls = append(calls, porcupine.Operation{Input: op, Call: int64(op.Called), Return: int64(returned)})
	}

	declared := c.mayForget(history.LosesRecords, history.Span{From: first, To: last})
	if len(workers) > 1 {
		c.report(Once, last, declared, "the work of %q was done by each of %v", name, workers)
		return
	}
	switch porcupine.CheckOperationsTimeout(onceModel, calls, time.Minute) {
	case porcupine.Illegal:
		c.report(Once, last, declared, "no order of the calls for %q explains their results", name)
	case porcupine.Unknown:
		c.report(Once, last, false, "the calls for %q could not be checked in time", name)
	}
}
