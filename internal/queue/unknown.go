package queue

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"strings"
)

// Unknown holds the fields of a JSON object that this release does not know. They are
// written back with it, so that a later release can add one without a new format.
type Unknown map[string]json.RawMessage

// DecodeObject reads a JSON object into a struct. The result is nil unless there is an
// unknown field at some depth, and holds those of the object itself.
func DecodeObject[T any](data []byte, object *T) (Unknown, error) {
	strict := json.NewDecoder(bytes.NewReader(data))
	strict.DisallowUnknownFields()
	if strict.Decode(object) == nil && strict.InputOffset() == int64(len(data)) {
		return nil, nil
	}
	if err := json.Unmarshal(data, object); err != nil {
		return nil, err
	}
	unknown := Unknown{}
	err := json.Unmarshal(data, &unknown)
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		maps.DeleteFunc(unknown, func(key string, _ json.RawMessage) bool { return strings.EqualFold(key, name) })
	}
	return unknown, err
}

// EncodeObject returns a struct as one line of JSON, with further fields.
func EncodeObject[T any](object T, further Unknown) []byte {
	data, err := json.Marshal(object)
	if err != nil {
		panic(err) // every stored field has a JSON form
	}
	var fields Unknown
	if len(further) == 0 || json.Unmarshal(data, &fields) != nil {
		return data
	}
	maps.Copy(fields, further)
	return EncodeObject(fields, nil)
}
