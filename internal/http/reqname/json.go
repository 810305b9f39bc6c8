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

// looksLikeJSON sees through UTF-16 and UTF-32, which Python's decoder takes unasked.
func looksLikeJSON(body []byte) bool {
	for _, c := range body {
		if strings.IndexByte(" \t\r\n\x00\xef\xbb\xbf\xfe\xff", c) < 0 {
			return c == '{' || (c == '[' && json.Valid(body))
		}
	}
	return false
}

// jsonPath splits a key. JSON keys are not mangled as form fields are.
func jsonPath(key string) []string { return strings.Split(strings.ReplaceAll(key, "]", ""), "[") }

// jsonReadings walks the tokens, because a decoder would hide a repeated key.
func jsonReadings(body []byte, key string) ([]reading, error) {
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(body, []byte("\ufeff"))))
	decoder.UseNumber()
	w := jsonWalk{decoder: decoder, wanted: jsonPath(key)}
	if err := w.value(nil); err != nil {
		return nil, err
	}
	if _, err := decoder.Token(); err != io.EOF {
		return nil, errNotJSON
	}
	if len(w.found) == 0 {
		return doubted(w.unwrapped), nil
	}
	return w.found, nil
}

type jsonWalk struct {
	decoder *json.Decoder
	wanted  []string
	found   []reading
	// unwrapped are the readings of b for a[b]. Rails wraps a body in its model's name.
	unwrapped []reading
}

func (w *jsonWalk) value(path []string) error {
	token, err := w.decoder.Token()
	if err != nil {
		return errNotJSON
	}
	switch {
	case slices.EqualFunc(path, w.wanted, strings.EqualFold):
		w.found = add(w.found, tokenReading(token, !slices.Equal(path, w.wanted)))
	case len(w.wanted) == 2 && slices.Equal(path, w.wanted[1:]):
		w.unwrapped = add(w.unwrapped, tokenReading(token, true))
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

func tokenReading(token json.Token, doubtful bool) reading {
	found := reading{doubtful: doubtful}
	switch value := token.(type) {
	case nil:
	case string:
		found.value = value
	case json.Number: // 7.0 and 7e0 are 7 to most applications
		found.value, found.notText = value.String(), strings.Trim(value.String(), "0123456789") != ""
	default:
		found.notText = true
	}
	return found
}
