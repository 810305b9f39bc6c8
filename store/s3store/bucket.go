package s3store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/awsclient"
	"github.com/holdfast-lock/holdfast/store/internal/amazon"
	"github.com/holdfast-lock/holdfast/store/internal/remote"
	"github.com/holdfast-lock/holdfast/store/recordstore"
)

// A listing reads each object, so its pages are short.
const pageSize, pageReaders = 100, 16

// A bucket is the [recordstore.Backend].
type bucket struct {
	client       *s3.Client
	name, prefix string
	hangUp       func()
}

// once also leaves out the checksums that many servers with S3's API refuse.
func once(o *s3.Options) {
	o.Retryer, o.RetryMaxAttempts, o.HTTPClient = aws.NopRetryer{}, 0, awsclient.Wrap(o.HTTPClient)
	o.RequestChecksumCalculation, o.ResponseChecksumValidation = aws.RequestChecksumCalculationWhenRequired, aws.ResponseChecksumValidationWhenRequired
	o.DisableLogOutputChecksumValidationSkipped = true
}

var errNoETag = driver.Refuse(errors.New("the server sends no ETag, so a write cannot depend on what was read"))

func (b *bucket) Get(ctx context.Context, name string) (recordstore.Record, time.Time, error) {
	return b.read(ctx, b.key(name))
}

func (b *bucket) read(ctx context.Context, key *string) (none recordstore.Record, now time.Time, _ error) {
	got, err := b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: key}, once)
	if amazon.Code(err) == "NoSuchKey" {
		now, err = amazon.Now(middleware.Metadata{}, err)
		return none, now, err
	}
	if err != nil {
		return none, now, b.explain(err)
	}
	defer got.Body.Close()
	body, err := io.ReadAll(io.LimitReader(got.Body, 2*maxDataBytes))
	if err == nil && aws.ToString(got.ETag) == "" {
		err = errNoETag
	}
	if err != nil {
		return none, now, b.explain(err)
	}
	record := decode(body, *got.ETag)
	if record.Damage == nil && *b.key(record.Name) != *key {
		record.Damage = errors.New("it was copied from another name's key")
	}
	now, err = amazon.Now(got.ResultMetadata, nil)
	return record, now, err
}

func (b *bucket) Swap(ctx context.Context, w recordstore.Write) (string, error) {
	version, _, err := b.SwapAt(ctx, w)
	return version, err
}

func (b *bucket) SwapAt(ctx context.Context, w recordstore.Write) (version string, now time.Time, _ error) {
	body, err := encode(w)
	if err != nil {
		return "", now, err
	}
	input := &s3.PutObjectInput{Bucket: &b.name, Key: b.key(w.Name), Body: bytes.NewReader(body), ContentType: new("application/json"), IfNoneMatch: new("*")}
	if w.Version != "" {
		input.IfNoneMatch, input.IfMatch = nil, &w.Version
	}
	put, err := b.client.PutObject(ctx, input, once)
	switch {
	case isConflict(err):
		return "", now, nil
	case err != nil:
		return "", now, b.explain(err)
	case aws.ToString(put.ETag) == "":
		return "", now, errNoETag
	}
	if now, err = amazon.Now(put.ResultMetadata, nil); err != nil {
		return "", now, err
	}
	return *put.ETag, now, nil
}

func (b *bucket) Delete(ctx context.Context, name, version string) error {
	_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: b.key(name), IfMatch: &version}, once)
	if isConflict(err) {
		return nil
	}
	return b.explain(err)
}

func isConflict(err error) bool {
	code := amazon.Code(err)
	return amazon.Status(err) == http.StatusPreconditionFailed || code == "ConditionalRequestConflict" || code == "NoSuchKey"
}

func (b *bucket) List(ctx context.Context, prefix, cursor string) (page recordstore.Page, _ error) {
	input := &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: new(b.prefix + keyStart(prefix)), Delimiter: new("/"), MaxKeys: new(int32(pageSize))}
	if cursor != "" {
		input.ContinuationToken = &cursor
	}
	listed, err := b.client.ListObjectsV2(ctx, input, once)
	if err != nil {
		return page, b.explain(err)
	}
	objects := slices.DeleteFunc(listed.Contents, func(o types.Object) bool { return !strings.HasSuffix(*o.Key, keySuffix) })
	records := make([]recordstore.Record, len(objects))
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(pageReaders)
	for i, o := range objects {
		readers.Go(func() (err error) {
			if records[i], _, err = b.read(ctx, o.Key); records[i].Damage != nil && *b.key(records[i].Name) != *o.Key {
				records[i].Name = strings.TrimPrefix(*o.Key, b.prefix)
			}
			return err
		})
	}
	if err := readers.Wait(); err != nil {
		return page, err
	}
	page.Records = slices.DeleteFunc(records, func(r recordstore.Record) bool { return r.Version == "" || !strings.HasPrefix(r.Name, prefix) })
	if aws.ToBool(listed.IsTruncated) {
		page.Next = aws.ToString(listed.NextContinuationToken)
	}
	page.Now, err = amazon.Now(listed.ResultMetadata, nil)
	return page, err
}

func (b *bucket) Describe(ctx context.Context) (driver.Report, error) {
	options := b.client.Options()
	report := driver.Report{Store: "S3", Location: fmt.Sprintf("%s, s3://%s/%s", options.Region, b.name, b.prefix), Limits: []string{
		remote.DateLimit, "A lifecycle rule that expires current objects under the prefix deletes locks and run-once records.",
	}}
	if options.BaseEndpoint != nil {
		report.Location = fmt.Sprintf("%s, s3://%s/%s", *options.BaseEndpoint, b.name, b.prefix)
	}
	// An object tells of versioning with no right beyond those that locks need.
	got, err := b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: b.key(recordstore.FloorName)}, once)
	if amazon.Code(err) == "NoSuchKey" {
		return report, nil
	}
	if err != nil {
		return report, b.explain(err)
	}
	if version := aws.ToString(got.VersionId); version != "" && version != "null" {
		report.Findings = append(report.Findings, driver.Finding{
			Problem: "The bucket has versioning, so it keeps a copy of every grant and renewal.",
			Remedy:  "Add a lifecycle rule for the prefix that expires noncurrent versions and delete markers.",
		})
	}
	if got.Expiration != nil {
		report.Findings = append(report.Findings, driver.Finding{
			Danger:  true,
			Problem: "A lifecycle rule expires the objects under the prefix, which can forget run-once work.",
			Remedy:  "Keep the prefix out of that rule. Holdfast deletes idle objects by itself.",
		})
	}
	return report, got.Body.Close()
}

func (b *bucket) Close() error {
	b.hangUp()
	return nil
}

func (b *bucket) explain(err error) error {
	place := fmt.Sprintf("the bucket %q", b.name)
	if failed, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		switch region := failed.Response.Header.Get("X-Amz-Bucket-Region"); {
		case amazon.Code(err) == "NoSuchBucket":
			return driver.Refuse(fmt.Errorf("%s does not exist: create it", place))
		case region != "" && region != b.client.Options().Region && failed.HTTPStatusCode() < http.StatusInternalServerError:
			return driver.Refuse(fmt.Errorf("%s is in another region: add ?region=%.32s to the store URL", place, region))
		case failed.HTTPStatusCode() == http.StatusNotImplemented:
			return driver.Refuse(fmt.Errorf("the server of %s does not have the conditional writes and deletes that locks need: %w", place, err))
		}
	}
	return amazon.Explain(err, place, "s3:GetObject, PutObject and DeleteObject on the prefix, and s3:ListBucket")
}
