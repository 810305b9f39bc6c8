package dynamostore

import (
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/store/internal/amazon"
	"github.com/holdfast-lock/holdfast/store/internal/remote"
)

// create returns when the table can be used. Another client may be making it too.
func (t *table) create(ctx context.Context) error {
	_, err := t.client.CreateTable(ctx, &dynamodb.CreateTableInput{
		TableName: &t.name, BillingMode: types.BillingModePayPerRequest,
		KeySchema:            []types.KeySchemaElement{{AttributeName: new(keyAttribute), KeyType: types.KeyTypeHash}},
		AttributeDefinitions: []types.AttributeDefinition{{AttributeName: new(keyAttribute), AttributeType: types.ScalarAttributeTypeS}},
	}, once)
	switch code := amazon.Code(err); {
	case code == "AccessDeniedException":
		return driver.Refuse(fmt.Errorf("the DynamoDB table %q does not exist in %s, and this role may not create it: make it with the string %s as its partition key",
			t.name, t.client.Options().Region, keyAttribute))
	case err != nil && code != "ResourceInUseException":
		return t.explain(err)
	}
	for {
		described, err := t.client.DescribeTable(ctx, &dynamodb.DescribeTableInput{TableName: &t.name}, once)
		if err == nil && described.Table.TableStatus != types.TableStatusCreating {
			return nil
		}
		if err != nil && !isMissingTable(err) && ctx.Err() == nil {
			return t.explain(err)
		}
		select {
		case <-time.After(250 * time.Millisecond):
		case <-ctx.Done():
			return driver.Overloaded(fmt.Errorf("the DynamoDB table %q is being created: try again in a few seconds", t.name))
		}
	}
}

func (t *table) Describe(ctx context.Context) (driver.Report, error) {
	options := t.client.Options()
	report := driver.Report{Store: "DynamoDB", Location: fmt.Sprintf("%s, table %s", options.Region, t.name), Limits: []string{remote.DateLimit}}
	if options.BaseEndpoint != nil {
		report.Location = fmt.Sprintf("%s, table %s", aws.ToString(options.BaseEndpoint), t.name)
	}
	described, err := t.client.DescribeTable(ctx, &dynamodb.DescribeTableInput{TableName: &t.name}, once)
	switch {
	case isMissingTable(err):
		return report, nil
	case amazon.Code(err) == "AccessDeniedException":
		report.Findings = []driver.Finding{{Problem: "The table's settings cannot be read, so it may be an unsafe global table.", Remedy: "Allow dynamodb:DescribeTable."}}
	case err != nil:
		return report, t.explain(err)
	case len(described.Table.Replicas) > 0 && described.Table.MultiRegionConsistency != types.MultiRegionConsistencyStrong:
		report.Findings = []driver.Finding{{
			Danger:  true,
			Problem: "This is a global table in which each region tests conditions on its own copy, so clients in two regions can both hold a name.",
			Remedy:  "Use a table with no replicas or with MultiRegionConsistency STRONG, or give every client the same ?region=.",
		}}
	}
	return report, nil
}
