package httplock

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/internal/http/admission"
	"github.com/holdfast-lock/holdfast/internal/http/problem"
	"github.com/holdfast-lock/holdfast/internal/http/reqname"
)

const (
	keyHeader    = "Idempotency-Key"
	maxKeyLength = 255
)

// nameForKey scopes the request's key to its caller. It takes the quoted string of
// the IETF draft and the bare form as the same key.
func nameForKey(r *http.Request, caller string) (string, error) {
	keys := r.Header.Values(keyHeader)
	if len(keys) != 1 {
		return "", problem.Invalid.New("the request needs exactly one %s header", keyHeader)
	}
	key := strings.TrimSpace(keys[0])
	if strings.HasPrefix(key, `"`) {
		key, _ = strconv.Unquote(key) // empty if malformed
	}
	if key == "" || len(key) > maxKeyLength || strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }) {
		return "", problem.Invalid.New("the %s must be 1 to %d printable ASCII characters, bare or in double quotes", keyHeader, maxKeyLength)
	}
	return caller + ":" + reqname.Digest(key), nil
}

// An identity is what makes a request the repeat of another.
type identity struct {
	Bytes string `json:"request"`
	// Parts is for a multipart body, which a client sends with a new boundary each time.
	Parts  string `json:"parts,omitempty"`
	Caller string `json:"caller,omitempty"`
}

func identify(body *admission.Body, caller string) identity {
	r := body.Request()
	data, _ := body.Bytes() // it has been read
	target := r.Method + " " + r.URL.RequestURI()
	id := identity{Bytes: reqname.Digest(fmt.Sprintf("%s %x", target, sha256.Sum256(data))), Caller: caller}
	if parts := reqname.PartsDigest(r.Header.Get("Content-Type"), data); parts != "" {
		id.Parts = reqname.Digest(target + " " + parts)
	}
	return id
}

// repeats allows for a first request that was stored with Bytes alone.
func (id identity) repeats(first identity) bool {
	return (first.Caller == "" || first.Caller == id.Caller) && (first.Bytes == id.Bytes || (first.Parts != "" && first.Parts == id.Parts))
}

// A stored response is its head as a line of JSON, and then its body.
type storedHead struct {
	Format int `json:"format"`
	identity
	Status   int         `json:"status"`
	Header   http.Header `json:"header,omitempty"`
	TooLarge bool        `json:"too_large,omitempty"`
}

const storedFormat = 1

func encodeResponse(request identity, response Response) []byte {
	head := storedHead{Format: storedFormat, identity: request, Status: max(response.Status, http.StatusOK), Header: response.Header.Clone()}
	maps.DeleteFunc(head.Header, func(name string, _ []string) bool {
		switch http.CanonicalHeaderKey(name) {
		case "Set-Cookie", "Date", "Content-Length", "Connection", "Keep-Alive", "Transfer-Encoding", "Trailer":
			return true
		}
		return false
	})
	if stored := head.encode(response.Body); !response.Truncated && len(stored) <= holdfast.MaxResultSize {
		return stored
	}
	head.Header, head.TooLarge = nil, true
	return head.encode(nil)
}

func (h storedHead) encode(body []byte) []byte {
	line, err := json.Marshal(h)
	if err != nil {
		panic(err) // every field has a JSON form
	}
	return append(append(line, '\n'), body...)
}

func replay(w http.ResponseWriter, recorded *holdfast.RecordedError, request identity) *problem.Problem {
	result, _ := recorded.Result() // a missing result fails to decode
	line, body, _ := bytes.Cut(result.Value, []byte("\n"))
	var head storedHead
	switch {
	case json.Unmarshal(line, &head) != nil || head.Format != storedFormat || head.Status < http.StatusOK || head.Status > 999:
		return problem.Done.New("the first request has finished, but its response cannot be read here")
	case !request.repeats(head.identity):
		return problem.KeyReused.New("the first request with this key had another method, path, body or caller")
	case head.TooLarge:
		return problem.Done.New("the first request was answered with %d, and the response was too large to store", head.Status)
	default:
		maps.Copy(w.Header(), head.Header)
		w.Header().Set("Idempotent-Replayed", "true")
		w.WriteHeader(head.Status)
		_, _ = w.Write(body)
		return nil
	}
}
