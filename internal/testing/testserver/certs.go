//go:build unix

package testserver

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Certs are the paths of PEM files for TLS tests. The server's certificate is
// for 127.0.0.1 and localhost, and the client's common name is "holdfast".
type Certs struct {
	CA                    string
	ServerCert, ServerKey string
	ClientCert, ClientKey string
}

// NewCerts makes a certificate authority and two certificates signed by it.
func NewCerts(o Owner) Certs {
	o.Helper()
	check := func(err error) {
		if err != nil {
			o.Fatalf("making certificates: %v", err)
		}
	}
	dir := Dir(o)
	write := func(name, kind string, der []byte) string {
		path := filepath.Join(dir, name)
		check(os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}

	var authority *x509.Certificate
	var authorityKey *rsa.PrivateKey
	issue := func(serial int64, name string) (certPath, keyPath string) {
		key, err := rsa.GenerateKey(rand.Reader, 2048)
		check(err)
		cert := &x509.Certificate{
			SerialNumber: big.NewInt(serial), Subject: pkix.Name{CommonName: name},
			NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
			BasicConstraintsValid: true,
			KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment,
			ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
			IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: []string{"localhost"},
		}
		if authority == nil {
			cert.IsCA, cert.KeyUsage = true, x509.KeyUsageCertSign
			authority, authorityKey = cert, key
		}
		certDER, err := x509.CreateCertificate(rand.Reader, cert, authority, &key.PublicKey, authorityKey)
		check(err)
		keyDER, err := x509.MarshalPKCS8PrivateKey(key)
		check(err)
		return write(name+".crt", "CERTIFICATE", certDER), write(name+".key", "PRIVATE KEY", keyDER)
	}

	var certs Certs
	certs.CA, _ = issue(1, "authority")
	certs.ServerCert, certs.ServerKey = issue(2, "localhost")
	certs.ClientCert, certs.ClientKey = issue(3, "holdfast")
	return certs
}
