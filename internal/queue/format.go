package queue

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
)

// Format is the version of the encoding. A release raises it only for a change
// that older ones must not overwrite, since those refuse a version they do not
// know.
const Format = 1

// ErrNewerFormat says that a later release wrote the state.
var ErrNewerFormat = errors.New("it was written by a newer Holdfast; upgrade this one")

type document struct {
	Format int `json:"format"`
	*State
}

// Encode returns the state as one line of JSON.
func (s *State) Encode() []byte {
	further := maps.Clone(s.unknown)
	if further != nil && len(s.Entries) > 0 {
		entries := make([]json.RawMessage, len(s.Entries))
		for i, e := range s.Entries {
			entries[i] = EncodeObject(e, e.unknown)
		}
		further["entries"] = EncodeObject(entries, nil)
	}
	if further != nil && s.Record != nil {
		further["record"] = EncodeObject(s.Record, s.Record.unknown)
	}
	return EncodeObject(document{Format, s}, further)
}

// keepUnknown finds the unknown fields of the entries and the record, in data that has
// been decoded without an error.
func (s *State) keepUnknown(data []byte) {
	var parts struct {
		Entries []json.RawMessage
		Record  json.RawMessage
	}
	_ = json.Unmarshal(data, &parts)
	for i, part := range parts.Entries {
		s.Entries[i].unknown, _ = DecodeObject(part, new(Entry))
	}
	if s.Record != nil {
		s.Record.unknown, _ = DecodeObject(parts.Record, new(Record))
	}
}

// Decode reads what Encode wrote. A store that gets an error must grant nothing
// on the name, because the state may have had a holder.
func Decode(data []byte) (*State, error) {
	doc := document{State: new(State)}
	unknown, err := DecodeObject(data, &doc)
	switch {
	case doc.Format > Format:
		return nil, fmt.Errorf("format %d: %w", doc.Format, ErrNewerFormat)
	case err != nil:
		return nil, err
	case doc.Format != Format:
		return nil, errors.New("it has no format version")
	}
	for i, e := range doc.Entries {
		if e.ID == "" || e.End() <= 0 || e.Token < 0 || e.Token > doc.LastToken {
			return nil, fmt.Errorf("entry %d has no id, no expiry or an impossible token", i+1)
		}
		if u := e.Unlisted; u != nil && (u.Count < 1 || u.Count > maxUnlisted) {
			return nil, fmt.Errorf("entry %d stands for an impossible number of waiters", i+1)
		}
		if i > 0 && e.Token != 0 && doc.Entries[i-1].Token == 0 {
			return nil, fmt.Errorf("entry %d holds behind a waiter", i+1)
		}
	}
	if doc.Record != nil && !doc.Record.valid() {
		return nil, errors.New("the run-once record, or the one that it replaced, has no id or no expiry")
	}
	if doc.unknown = unknown; unknown != nil {
		doc.keepUnknown(data)
	}
	return doc.State, nil
}
