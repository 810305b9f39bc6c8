package s3store

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/holdfast-lock/holdfast/store/internal/remote"
	"github.com/holdfast-lock/holdfast/store/recordstore"
)

const (
	keySuffix    = ".lock"
	maxDataBytes = 4 << 20 // not S3's limit, but each change sends it all
)

// keyStart is the start of a name in characters that every server keeps as they are, and
// short enough for a file's name. A name's prefix gives a prefix of it.
func keyStart(name string) string {
	const longest = 160
	var start strings.Builder
	for _, c := range []byte(name) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' {
			start.WriteByte(c)
		} else {
			fmt.Fprintf(&start, "_%02x", c)
		}
	}
	return start.String()[:min(start.Len(), longest)]
}

func (b *bucket) key(name string) *string {
	sum := sha256.Sum256([]byte(name))
	return new(fmt.Sprintf("%s%s_%x%s", b.prefix, keyStart(name), sum[:16], keySuffix))
}

// An object is a record's body.
type object struct {
	Format int64  `json:"format"`
	Name   string `json:"name"`
	// Write makes each body new. An ETag is often a hash of that, and must never come back.
	Write  string `json:"write"`
	Token  int64  `json:"token,string"`
	Ends   int64  `json:"ends"`
	Queue  string `json:"queue,omitempty"`
	Packed []byte `json:"queue_gzip,omitempty"`
}

func encode(w recordstore.Write) ([]byte, error) {
	data, packed, err := remote.Pack(w, maxDataBytes)
	if err != nil {
		return nil, err
	}
	o := object{Format: remote.Format, Name: w.Name, Write: rand.Text(), Token: w.Token, Ends: w.Ends.UnixMicro()}
	if packed {
		o.Packed = data
	} else {
		o.Queue = string(data)
	}
	return json.Marshal(o)
}

func decode(body []byte, etag string) recordstore.Record {
	var o object
	err := json.Unmarshal(body, &o)
	r := recordstore.Record{Name: o.Name, Version: etag, Token: o.Token, Ends: time.UnixMicro(o.Ends), Data: []byte(o.Queue)}
	if err == nil && o.Packed != nil {
		r.Data, err = remote.Unpack(o.Packed)
	}
	r.Damage = cmp.Or(err, remote.CheckFormat(o.Format))
	return r
}
