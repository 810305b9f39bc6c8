package queue

import (
	"bytes"

	"github.com/holdfast-lock/holdfast/driver"
)

// A Record remembers run-once work: started, or done with a result.
type Record struct {
	ID string `json:"id"` // of the entry that wrote it
	Owner
	Token   int64  `json:"token,string"`
	Written Time   `json:"written"`
	Expires Time   `json:"expires"`
	Done    bool   `json:"done,omitempty"`
	Result  []byte `json:"result,omitempty"`
	// Earlier is the unknown record that a rerun replaced. It has no Earlier itself,
	// and is never changed in place.
	Earlier *Record `json:"earlier,omitempty"`
}

// clone accepts nil. It shares the result and the earlier record, which do not change.
func (r *Record) clone() *Record {
	if r == nil {
		return nil
	}
	return new(*r)
}

// Forget applies [driver.Store.Forget].
func (s *State) Forget(now Time) *driver.Record {
	s.Settle(now)
	record := s.describeRecord(now)
	if record != nil && record.State != driver.RecordRunning {
		s.Record, s.changed = nil, true
	}
	return record
}

func (s *State) refuseOnce(once driver.Once, now Time) (answer driver.Answer, refused bool) {
	if once == driver.NotOnce || s.Record == nil {
		return answer, false
	}
	record := s.describeRecord(now)
	if record.State == driver.RecordDone || (record.State == driver.RecordUnknown && once == driver.RefuseUnknown) {
		record.Result = bytes.Clone(s.Record.Result)
		return driver.Answer{Standing: driver.Recorded, Record: record}, true
	}
	return answer, false
}

func (s *State) startRecord(e *Entry, now, expires Time) {
	if s.Record == nil || s.Record.ID != e.ID {
		earlier := s.Record
		if earlier != nil {
			earlier.Earlier = nil
		}
		s.Record = &Record{ID: e.ID, Owner: e.Owner, Token: e.Token, Written: now, Earlier: earlier}
	}
	s.Record.expireAt(max(s.Record.Expires, expires))
}

// expireAt never lets a record end before the one that it replaced.
func (r *Record) expireAt(t Time) {
	if r.Expires = t; r.Earlier != nil {
		r.Expires = max(t, r.Earlier.Expires)
	}
}

func (s *State) finishRecord(e *Entry, req driver.LeaveRequest, now Time) {
	startedByEntry := s.Record != nil && s.Record.ID == e.ID
	switch {
	case req.Outcome == driver.Done:
		s.Record = &Record{
			ID: e.ID, Owner: e.Owner, Token: e.Token, Written: now,
			Expires: now.Add(req.Remember), Done: true, Result: bytes.Clone(req.Result),
		}
	case req.Outcome == driver.Failed && startedByEntry:
		s.Record = s.Record.Earlier.clone() // Leave drops it if it has expired
	case req.Outcome == driver.Unknown && startedByEntry:
		s.Record.expireAt(now.Add(req.Remember))
	}
}
