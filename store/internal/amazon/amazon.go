// Package amazon has what the stores on DynamoDB and S3 share.
package amazon

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/store/internal/remote"
	"github.com/holdfast-lock/holdfast/store/internal/storeurl"
)

// MaxRequests is how many names a store deals with at once.
const MaxRequests = 64

var aliases = storeurl.Aliases{"endpoint_url": storeurl.As("endpoint"), "aws_region": storeurl.As("region"), "awssdk": nil}

// Config reads the parameters region, endpoint and profile, and then the SDK's usual variables
// and files. Read the store's own parameters first.
func Config(ctx context.Context, u *storeurl.URL) (aws.Config, error) {
	u.Params.Translate(aliases)
	text := func(name string) string { return strings.TrimSpace(u.Params.String(name, "")) }
	region, endpoint, profile := strings.ToLower(text("region")), text("endpoint"), text("profile")
	if u.User != "" || u.Password != "" {
		u.Params.Fail("a %s:// URL takes no login: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give ?profile=", u.Scheme)
	}
	if e, err := url.Parse(endpoint); endpoint != "" && (err != nil || e.Host == "" || e.User != nil || (e.Scheme != "http" && e.Scheme != "https")) {
		u.Params.Fail("endpoint in the store URL must be like https://host:port")
	}
	if err := u.Params.Err(); err != nil {
		return aws.Config{}, err
	}
	client := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) { t.MaxIdleConnsPerHost = MaxRequests })
	c, err := config.LoadDefaultConfig(ctx, config.WithRegion(region), config.WithBaseEndpoint(endpoint), config.WithSharedConfigProfile(profile),
		config.WithHTTPClient(client), config.WithLogger(logging.Nop{}))
	if err != nil {
		return c, driver.Invalidf("the AWS configuration: %w", err)
	}
	c.HTTPClient = &http.Client{
		Transport:     c.HTTPClient.(*awshttp.BuildableClient).GetTransport(),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return c, nil
}

// Closer returns what closes the connections of a configuration from Config.
func Closer(c aws.Config) func() { return c.HTTPClient.(*http.Client).CloseIdleConnections }

// Now returns the server's time from the result of a call, which may have failed.
func Now(metadata middleware.Metadata, err error) (time.Time, error) {
	if failed, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		return remote.Date(failed.Response.Header)
	}
	if response, ok := awsmiddleware.GetRawResponse(metadata).(*smithyhttp.Response); ok {
		return remote.Date(response.Header)
	}
	return remote.Date(nil)
}

// Code returns the service's name for an error, or "".
func Code(err error) string {
	if answered, ok := errors.AsType[smithy.APIError](err); ok {
		return answered.ErrorCode()
	}
	return ""
}

// Status returns the HTTP status of an error, or 0.
func Status(err error) int {
	if failed, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		return failed.HTTPStatusCode()
	}
	return 0
}

// Explain gives an error its cause and remedy. The rights are those that locks need.
func Explain(err error, place, rights string) error {
	code := Code(err)
	_, throttled := retry.DefaultThrottleErrorCodes[code]
	switch {
	case err == nil, driver.IsRefusal(err), errors.Is(err, context.Canceled):
		return err
	case errors.As(err, new(*v4.SigningError)), strings.Contains(err.Error(), "get credentials"): // the SDK has no type for that
		return driver.RefuseForNow(fmt.Errorf("there are no AWS credentials for %s: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a profile or role: %w", place, err))
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return driver.Refuse(fmt.Errorf("the certificate of %s is not trusted: %w; set AWS_CA_BUNDLE", place, err))
	case throttled, Status(err) == http.StatusTooManyRequests:
		return driver.Overloaded(fmt.Errorf("%s is throttling requests (%s)", place, code))
	case slices.Contains([]string{"InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidSignatureException", "UnrecognizedClientException", "InvalidToken"}, code):
		return driver.Refuse(fmt.Errorf("%s refused the AWS credentials (%s)", place, code))
	case strings.HasPrefix(code, "ExpiredToken"), code == "RequestTimeTooSkewed":
		return driver.RefuseForNow(fmt.Errorf("%s refused the request (%s): renew the AWS credentials, and check this machine's clock", place, code))
	case strings.HasPrefix(code, "AccessDenied"), Status(err) == http.StatusForbidden:
		return driver.Refuse(fmt.Errorf("%s denied access: locks need %s", place, rights))
	default:
		return fmt.Errorf("%s: %w", place, err)
	}
}
