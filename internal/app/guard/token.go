package guard

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/MicahParks/keyfunc/v3"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/time/rate"

	"github.com/holdfast-lock/holdfast/internal/http/problem"
	"github.com/holdfast-lock/holdfast/internal/http/reqname"
)

// A verifier reads the claims of a request's JSON Web Token.
type verifier struct {
	parser *jwt.Parser
	key    jwt.Keyfunc
	cookie string
	stop   context.CancelFunc // ends the refreshing of keys
}

func newVerifier(c JWTConfig, inDir func(string) string) (*verifier, error) {
	options := []jwt.ParserOption{jwt.WithJSONNumber(), jwt.WithLeeway(time.Minute), jwt.WithIssuer(strings.TrimSpace(c.Issuer))}
	if audience := strings.TrimSpace(c.Audience); audience != "" {
		options = append(options, jwt.WithAudience(audience))
	}
	v := &verifier{parser: jwt.NewParser(options...), cookie: strings.TrimSpace(c.Cookie), stop: func() {}}
	var err error
	switch sources := c.JWKSURL + c.PublicKeyFile + c.SecretFile; sources {
	case "":
		err = errors.New("it needs a key: give jwks_url, public_key_file or secret_file")
	case c.JWKSURL:
		err = v.useKeySet(strings.TrimSpace(c.JWKSURL))
	case c.PublicKeyFile:
		err = v.usePublicKey(inDir(c.PublicKeyFile))
	case c.SecretFile:
		err = v.useSecret(inDir(c.SecretFile))
	default:
		err = errors.New("give only one of jwks_url, public_key_file and secret_file")
	}
	if err != nil {
		return nil, fmt.Errorf("jwt: %w", err)
	}
	return v, nil
}

// useKey takes a key of any type, as the library does. That checks it against the token's algorithm.
func (v *verifier) useKey(key any) { v.key = func(*jwt.Token) (any, error) { return key, nil } }

func (v *verifier) useSecret(path string) error {
	text, err := os.ReadFile(path)
	secret := bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	if err == nil && (len(secret) == 0 || bytes.HasPrefix(secret, []byte("-----BEGIN"))) {
		return fmt.Errorf("%s has no secret: it is empty, or is a key for public_key_file", path)
	}
	v.useKey(secret)
	return err
}

func (v *verifier) usePublicKey(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if block, _ := pem.Decode(bytes.TrimPrefix(text, []byte("\ufeff"))); block != nil {
		if key, err := x509.ParsePKIXPublicKey(block.Bytes); err == nil {
			v.useKey(key)
			return nil
		}
	}
	return fmt.Errorf("%s has no key that starts with BEGIN PUBLIC KEY: 'openssl pkey -pubout' writes one", path)
}

var errNoKeys = problem.Unavailable.New("the keys that verify tokens cannot be fetched")

// useKeySet fetches nothing until the first token.
func (v *verifier) useKeySet(address string) error {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || (u.Scheme != "https" && u.Scheme != "http") {
		return fmt.Errorf("jwks_url %q is not like https://login.example/.well-known/jwks.json", address)
	}
	ctx, stop := context.WithCancel(context.Background())
	const timeout = 5 * time.Second
	keys := sync.OnceValues(func() (keyfunc.Keyfunc, error) {
		return keyfunc.NewDefaultOverrideCtx(ctx, []string{address}, keyfunc.Override{
			HTTPTimeout: timeout, RateLimitWaitMax: timeout, RefreshUnknownKID: rate.NewLimiter(rate.Every(10*time.Second), 2),
		})
	})
	v.stop, v.key = stop, func(token *jwt.Token) (any, error) {
		set, err := keys()
		if err != nil {
			return nil, errNoKeys
		}
		key, err := set.KeyfuncCtx(context.Background())(token)
		if err != nil {
			if known, _ := set.Storage().KeyReadAll(context.Background()); len(known) == 0 {
				return nil, errNoKeys
			}
		}
		return key, err
	}
	return nil
}

// claims returns a request's [reqname.Request.Claim], which verifies its token when first called.
func (v *verifier) claims(r reqname.Request) func(key string) (string, error) {
	verified := sync.OnceValues(func() (jwt.MapClaims, error) {
		if _, err := r.Bytes(); err != nil { // first, so that fetching keys holds up no upload
			return nil, err
		}
		return v.verify(r.Request)
	})
	return func(key string) (string, error) {
		claims, err := verified()
		switch value := claims[key].(type) {
		case string:
			return value, nil
		case json.Number:
			return value.String(), nil
		default:
			return "", err
		}
	}
}

// verify returns no claims for a request that has no token.
func (v *verifier) verify(r *http.Request) (jwt.MapClaims, error) {
	var tokens []string
	for _, value := range reqname.HeaderValues(r, "Authorization") {
		scheme, token, _ := strings.Cut(strings.TrimSpace(value), " ")
		if token == "" {
			token = scheme
		}
		tokens = append(tokens, strings.TrimSpace(token))
	}
	for _, cookie := range r.CookiesNamed(v.cookie) {
		tokens = append(tokens, cookie.Value)
	}
	if tokens = slices.Compact(tokens); len(tokens) == 0 {
		return nil, nil
	}
	if len(tokens) > 1 { // the application might go by the other
		return nil, problem.Invalid.New("the request has more than one token")
	}
	claims := jwt.MapClaims{}
	switch _, err := v.parser.ParseWithClaims(tokens[0], claims, v.key); {
	case err == nil:
		return claims, nil
	case errors.Is(err, errNoKeys):
		return nil, errNoKeys
	case errors.Is(err, jwt.ErrTokenExpired):
		return nil, problem.Unauthorized.New("the token has expired")
	default:
		return nil, problem.Unauthorized.New("the token is not valid")
	}
}
