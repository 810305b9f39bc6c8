package mongostore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/holdfast-lock/holdfast/driver"
)

// The server's codes.
const (
	unauthorized    = 13
	loginFailed     = 18
	notSupported    = 115
	atlasRefusal    = 8000
	tooManyRequests = 16500
	needsReplicaSet = 40573
)

func hasCode(err error, codes ...int) bool {
	answered, ok := errors.AsType[mongo.ServerError](err)
	return ok && slices.ContainsFunc(codes, answered.HasErrorCode)
}

func (c *collection) explain(err error) error {
	switch {
	case err == nil, errors.Is(err, context.Canceled):
		return err
	// The driver has only text for what went wrong while it connected.
	case hasCode(err, loginFailed), strings.Contains(err.Error(), "auth error") && !mongo.IsNetworkError(err) && !mongo.IsTimeout(err):
		return driver.Refuse(fmt.Errorf("%s refused the user name or password: correct them, or authSource, in the store URL", c.place))
	case strings.Contains(err.Error(), "x509: "):
		return driver.Refuse(fmt.Errorf("the certificate of %s is not trusted; check tlsCAFile: %w", c.place, err))
	case hasCode(err, unauthorized, atlasRefusal):
		return driver.Refuse(fmt.Errorf("%s denied access: locks need a login with find, insert, update and remove on %s.%s", c.place, c.Database().Name(), c.Name()))
	case errors.Is(err, mongo.ErrClientDisconnected):
		return driver.Refuse(fmt.Errorf("the client of %s is disconnected", c.place))
	case hasCode(err, tooManyRequests):
		return driver.Overloaded(fmt.Errorf("%s is throttling requests", c.place))
	default:
		return fmt.Errorf("%s: %w", c.place, err)
	}
}

func (c *collection) Describe(ctx context.Context) (driver.Report, error) {
	var server struct {
		Version  string   `bson:"version"`
		SetName  string   `bson:"setName"`
		Msg      string   `bson:"msg"`
		Arbiters []string `bson:"arbiters"`
		Config   struct {
			Journaled *bool `bson:"writeConcernMajorityJournalDefault"`
		} `bson:"config"`
	}
	ask := func(command string) error {
		return c.Database().Client().Database("admin").RunCommand(ctx, bson.M{command: 1}).Decode(&server)
	}
	if err := ask("isMaster"); err != nil {
		return driver.Report{}, c.explain(err)
	}
	_, _ = ask("buildInfo"), ask("replSetGetConfig") // these take further rights

	report := driver.Report{
		Store:    strings.TrimSpace("MongoDB " + server.Version),
		Location: fmt.Sprintf("%s, collection %s.%s", c.place, c.Database().Name(), c.Name()),
		Limits:   []string{"Leases expire by the primary's wall clock: a step forward, or a new primary whose clock is ahead, ends them early by that much."},
		Findings: slices.Clone(c.findings),
	}
	add := func(applies, danger bool, problem, remedy string) {
		if applies {
			report.Findings = append(report.Findings, driver.Finding{Danger: danger, Problem: problem, Remedy: remedy})
		}
	}
	add(server.Config.Journaled != nil && !*server.Config.Journaled, true,
		"writeConcernMajorityJournalDefault is off, so a crash of most members can undo a grant.", "Turn it on in the replica set's configuration.")
	add(server.SetName == "" && server.Msg != "isdbgrid", false,
		"This is a standalone server, which has no change streams. Locks are safe, but waiters poll.", "For prompt hand-offs, run it as a replica set, even of one.")
	add(len(server.Arbiters) > 0, false,
		"The replica set has an arbiter, so with one other member down no write may reach a majority, and no lock is granted.", "Use three members that hold data.")
	return report, nil
}
