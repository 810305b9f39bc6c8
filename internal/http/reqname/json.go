package reqname

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
)

// maxDepth is PHP's own limit.
const maxDepth = 512

var (
	errNotJSON = errors.New("the body is not valid JSON")
	errTooDeep = errors.New("the JSON body is nested too deeply")
)

// jsonReadings walks the tokens, because a decoder would hide a repeated key. With
// an error it still returns what came before, which a lenient decoder would use.
func jsonReadings(body []byte, key string) ([]reading, error) {
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(body, []byte("\ufeff"))))
	decoder.UseNumber()
	// JSON keys are not mangled as form fields are.
	wanted := strings.Split(strings.ReplaceAll(key, "]", ""), "[")
	w := jsonWalk{decoder: decoder, wanted: wanted}
	if err := w.value(nil); err != nil {
		return w.found, err
	}
	if _, err := decoder.Token(); err != io.EOF {
		return w.found, errNotJSON
	}
	return w.found, nil
}

type jsonWalk struct {
	decoder *json.Decoder
	wanted  []string
	found   []reading
}

func (w *jsonWalk) value(path []string) error {
	token, err := w.decoder.Token()
	if err != nil {
		return errNotJSON
	}
	if slices.EqualFunc(path, w.wanted, strings.EqualFold) {
		found := reading{doubtful: !slices.Equal(path, w.wanted)}
		switch value := token.(type) {
		case string:
			found.value = value
		case json.Number: // 7.0 and 7e0 are 7 to most applications
			found.value, found.notText = value.String(), strings.Trim(value.String(), "0123456789") != ""
		default:
			found.notText = true
		}
		w.found = add(w.found, found)
	}

	opening, nested := token.(json.Delim)
	if !nested {
		return nil
	}
	if len(path) >= maxDepth {
		return errTooDeep
	}
	for index := 0; w.decoder.More(); index++ {
		key := strconv.Itoa(index)
		if opening == '{' {
			if token, err = w.decoder.Token(); err != nil {
				return errNotJSON
			}
			key, _ = token.(string)
		}
		if err := w.value(append(path, key)); err != nil {
			return err
		}
	}
	if _, err := w.decoder.Token(); err != nil {
		return errNotJSON
	}
	return nil
}
