//go:build unix

package redisstore

import (
	"errors"
	"io/fs"
	"net"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/testing/testserver"
)

// A serverError is an error reply.
type serverError string

func (e serverError) Error() string { return string(e) }
func (serverError) RedisError()     {}

func TestOnlyWhatNeedsAPersonIsPermanent(t *testing.T) {
	addr := testserver.Addr(testserver.Port(t))
	single := overClient(t, rawClient(t, addr))
	for err, permanent := range map[error]bool{
		&net.OpError{Op: "dial", Net: "unix", Err: fs.ErrPermission}: true,
		&net.OpError{Op: "dial", Net: "unix", Err: fs.ErrNotExist}:   false,
		redis.Nil:                           false,
		serverError("HOLDFAST-RESTARTED 3"): false,
		serverError("OOM command not allowed when used memory > 'maxmemory'."):       false,
		serverError("LOADING Redis is loading the dataset in memory"):                false,
		serverError("MISCONF Errors writing to the AOF file: No space left"):         false,
		serverError("READONLY You can't write against a read only replica."):         false,
		serverError("HOLDFAST-DAMAGED key"):                                          true,
		serverError("WRONGPASS invalid username-password pair or user is disabled."): true,
		serverError("NOPERM this user has no permissions"):                           true,
		serverError("DENIED Redis is running in protected mode"):                     true,
		serverError("MOVED 1 " + addr):                                               true,
	} {
		if got := single.explain(err); driver.IsPermanent(got) != permanent {
			t.Errorf("%v: want IsPermanent = %t", got, permanent)
		}
	}

	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{addr}})
	defer client.Close()
	if err := overClient(t, client).explain(serverError("MOVED 1 " + addr)); driver.IsRefusal(err) {
		t.Errorf("in a cluster whose slots move, %v is a refusal", err)
	}
}

func TestMissingClientCertificateIsPermanent(t *testing.T) {
	certs, port := testserver.NewCerts(t), testserver.Addr(testserver.Port(t))
	_, number, _ := strings.Cut(port, ":")
	testserver.StartRedis(t, "--tls-port", number, "--tls-cert-file", certs.ServerCert, "--tls-key-file", certs.ServerKey, "--tls-ca-cert-file", certs.CA)
	// The server's reset can overtake its reason.
	testserver.Await(t, "a refusal", func() error {
		if _, err := open(patient(t), "rediss://"+port+"?tls_ca="+certs.CA); !driver.IsPermanent(err) {
			return errors.Join(errors.New("no refusal"), err)
		}
		return nil
	})
}
