// Package awsclient makes an HTTP client of the AWS SDK reliable without the SDK's retries.
package awsclient

import (
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// Wrap keeps the SDK from cutting off its own answers. It closes a request's body when the
// answer's headers arrive, which may be before net/http has checked that body for excess
// bytes. Read then reports a plain end, but WriteTo fails, and net/http drops the connection.
func Wrap(client aws.HTTPClient) aws.HTTPClient { return withoutWriteTo{client} }

type withoutWriteTo struct{ client aws.HTTPClient }

func (c withoutWriteTo) Do(r *http.Request) (*http.Response, error) {
	if r.Body != nil && r.Body != http.NoBody {
		r.Body = struct{ io.ReadCloser }{r.Body}
	}
	return c.client.Do(r)
}
