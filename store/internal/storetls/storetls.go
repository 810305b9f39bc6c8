// Package storetls reads the TLS parameters that the URLs of networked stores share.
package storetls

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"strings"

	"github.com/holdfast-lock/holdfast/store/internal/storeurl"
)

// Config reads tls, tls_ca, tls_cert, tls_key and tls_server_name. It returns
// nil for a plain connection. Any of them turns TLS on, and so does required,
// which is for a scheme that implies it. The server is always verified.
// Params.Err reports what is wrong with them.
func Config(params *storeurl.Params, required bool) *tls.Config {
	caFile := params.String("tls_ca", "")
	certFile := params.String("tls_cert", "")
	keyFile := params.String("tls_key", "")
	serverName := params.String("tls_server_name", "")
	implied := required || caFile+certFile+keyFile+serverName != ""
	if !params.Bool("tls", implied) {
		if implied {
			params.Fail("the store URL has tls=false and also asks for TLS: remove one")
		}
		return nil
	}

	config := &tls.Config{ServerName: serverName, MinVersion: tls.VersionTLS12}
	if caFile != "" {
		config.RootCAs = x509.NewCertPool()
		if pem, err := os.ReadFile(caFile); err != nil {
			params.Fail("tls_ca in the store URL: %w", err)
		} else if !config.RootCAs.AppendCertsFromPEM(pem) {
			params.Fail("tls_ca in the store URL: %q holds no PEM certificate", caFile)
		}
	}
	if (certFile == "") != (keyFile == "") {
		params.Fail("the store URL needs both tls_cert and tls_key, or neither")
	} else if certFile != "" {
		pair, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err != nil {
			params.Fail("tls_cert and tls_key in the store URL: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config
}

// IsRefused reports whether a server turned down the client's certificate, or its
// lack of one. Package crypto/tls has no value for the alerts that it receives.
func IsRefused(err error) bool {
	if err == nil {
		return false
	}
	_, alert, _ := strings.Cut(err.Error(), "remote error: tls: ")
	return strings.Contains(alert, "certificate") || strings.HasPrefix(alert, "handshake failure")
}
