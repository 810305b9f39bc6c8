//go:build unix

package guard

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const key = "Idempotency-Key: k\r\n"

// payments numbers its responses.
func payments() http.HandlerFunc {
	var count atomic.Int32
	return func(w http.ResponseWriter, r *http.Request) {
		if status, err := strconv.Atoi(r.Header.Get("Answer")); err == nil {
			w.WriteHeader(status)
			return
		}
		fmt.Fprint(w, "payment ", count.Add(1))
	}
}

const byUser = `- {route: POST /pay, name: "{header:X-User}", idempotency: 1h}`

func TestWhatWasRefusedUnrunIsNotStored(t *testing.T) {
	r := newRig(t, byUser, payments())
	for _, status := range []int{401, 403, 419, 429, 503} {
		r.want("POST /pay", fmt.Sprintf("%sX-User: a\r\nAnswer: %d\r\n", key, status), status, "")
	}
	r.want("POST /pay", key+"X-User: a\r\nAnswer: 402\r\n", 402, "")
	r.wantHeader(r.want("POST /pay", key+"X-User: a\r\n", 402, ""), "Idempotent-Replayed", "true")
}

func TestMultipartRetryIsComparedByItsParts(t *testing.T) {
	r := newRig(t, byUser, payments())
	send := func(boundary, amount string, status int, text string) {
		body := fmt.Sprintf("--%s\r\nContent-Disposition: form-data; name=\"amount\"\r\n\r\n%s\r\n--%[1]s--\r\n", boundary, amount)
		r.wantWith("POST /pay", key+"X-User: a\r\nContent-Type: multipart/form-data; boundary="+boundary+"\r\n", body, status, text)
	}
	send("first", "5", 200, "payment 1")
	send("second", "5", 200, "payment 1")
	send("first", "6", 422, "key-reused")
}

func TestCallersWhoFoldAlikeShareNoResponse(t *testing.T) {
	r := newRig(t, byUser, payments())
	r.want("POST /pay", key+"X-User: Ab\r\n", 200, "payment 1")
	r.want("POST /pay", key+"X-User: aB\r\n", 422, "key-reused")
	r.want("POST /pay", key+"X-User: o'b\r\n", 200, "payment 2")
	r.want("POST /pay", key+"X-User: ob\r\n", 200, "payment 3")
}

func TestKeysAreScopedByAVerifiedClaim(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	der, derErr := x509.MarshalPKIXPublicKey(public)
	if err != nil || derErr != nil {
		t.Fatal(err, derErr)
	}
	file := func(name string, data []byte) string {
		path := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	keys := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"keys":[{"kty":"OKP","crv":"Ed25519","kid":"1","x":%q}]}`, base64.RawURLEncoding.EncodeToString(public))
	}))
	t.Cleanup(keys.Close)
	publicPEM := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})
	type signer func(*jwt.Token) (string, error)
	byKey := func(token *jwt.Token) (string, error) { return token.SignedString(private) }
	bySecret := func(secret []byte) signer {
		return func(token *jwt.Token) (string, error) {
			return jwt.NewWithClaims(jwt.SigningMethodHS256, token.Claims).SignedString(secret)
		}
	}
	unsigned := func(token *jwt.Token) (string, error) {
		return jwt.NewWithClaims(jwt.SigningMethodNone, token.Claims).SignedString(jwt.UnsafeAllowNoneSignatureType)
	}

	for source, sign := range map[string]signer{
		"jwks_url: " + keys.URL:                                byKey,
		"public_key_file: " + file("key.pem", publicPEM):       byKey,
		"secret_file: " + file("secret", []byte("s3cret\r\n")): bySecret([]byte("s3cret")),
	} {
		t.Run(strings.Fields(source)[0], func(t *testing.T) {
			r := newRig(t, "- {route: POST /pay, name: '{jwt:sub}', idempotency: 1h}\njwt:\n  audience: shop\n  cookie: token\n  "+source, payments())
			token := func(sign signer, subject, audience string, left time.Duration) string {
				claims := jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims{"sub": subject, "aud": audience, "exp": time.Now().Add(left).Unix()})
				claims.Header["kid"] = "1"
				text, err := sign(claims)
				r.check(err)
				return text
			}
			bearer := func(token string) string { return key + "Authorization: Bearer " + token + "\r\n" }
			ann := token(sign, "ann", "shop", time.Hour)
			r.want("POST /pay", bearer(ann), 200, "payment 1")
			r.want("POST /pay", bearer(token(sign, "ann", "shop", 2*time.Hour)), 200, "payment 1")
			r.want("POST /pay", key+"Cookie: token="+ann+"\r\n", 200, "payment 1")
			r.want("POST /pay", bearer(token(sign, "Ann", "shop", time.Hour)), 200, "payment 2")

			r.want("POST /pay", key, 401, "needs a token")
			r.want("POST /pay", bearer(token(sign, "ann", "shop", -time.Hour)), 401, "expired")
			r.want("POST /pay", bearer(token(sign, "ann", "other", time.Hour)), 401, "not valid")
			r.want("POST /pay", bearer(token(bySecret(publicPEM), "ann", "shop", time.Hour)), 401, "not valid")
			r.want("POST /pay", bearer(token(unsigned, "ann", "shop", time.Hour)), 401, "not valid")
			r.want("POST /pay", bearer(ann)+"Cookie: token="+token(sign, "bob", "shop", time.Hour)+"\r\n", 400, "more than one token")
		})
	}
}
