package reqname

import (
	"bytes"
	"errors"
	"io"
	"mime/multipart"
	"regexp"
	"strings"
	"sync"
)

// Parsers of multipart bodies disagree about almost anything unusual, so only the
// forms that browsers and HTTP libraries write are accepted.
var (
	plainContentType = sync.OnceValue(func() *regexp.Regexp {
		const charset = `(?i:; ?charset=(?:utf-8|iso-8859-1))?`
		return regexp.MustCompile(`^(?i:multipart/form-data)` + charset + `; ?boundary=(?:([\w.+=/-]+)|"([\w.+=/-]+)")` + charset + `$`)
	})
	plainDisposition = sync.OnceValue(func() *regexp.Regexp {
		const word = `(?:"([^"\\]*)"|([\w.-]+))`
		return regexp.MustCompile(`^form-data; ?name=` + word + `(; ?filename=` + word + `(?:; ?filename\*=[\w.%-]+''[\w.%-]*)?)?$`)
	})

	errUnusualMultipart = errors.New("the multipart body is malformed or in an unusual form")
)

func multipartReadings(contentType string, body []byte, wanted []string) (found []reading, _ error) {
	quoted := plainContentType().FindStringSubmatch(contentType)
	if quoted == nil {
		return nil, errUnusualMultipart
	}
	boundary := quoted[1] + quoted[2]
	reader := multipart.NewReader(bytes.NewReader(body), boundary)
	for parts := 0; ; parts++ {
		part, err := reader.NextRawPart()
		// A delimiter that Go passed over may begin a part for another parser.
		if err == io.EOF && bytes.Count(body, []byte("--"+boundary)) == parts+1 { //nolint:errorlint // a wrapped EOF is a body cut short
			return found, nil
		}
		if err != nil {
			return nil, errUnusualMultipart
		}
		disposition := plainDisposition().FindStringSubmatch(part.Header.Get("Content-Disposition"))
		if disposition == nil || len(part.Header.Values("Content-Disposition")) != 1 {
			return nil, errUnusualMultipart
		}
		field, ok := match(fieldPath(disposition[1]+disposition[2]), wanted)
		if !ok {
			continue
		}
		value, err := io.ReadAll(part)
		if err != nil {
			return nil, errUnusualMultipart
		}
		encoding := strings.ToLower(part.Header.Get("Content-Transfer-Encoding"))
		field.value = string(value)
		field.notText = field.notText || disposition[3] != "" || encoding == "base64" || encoding == "quoted-printable"
		found = add(found, field)
	}
}
