package adapters

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/countersign-mcp/countersign/adapters/jq"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/source"
)

const assertionTTL = 5 * time.Minute

// assertion is the signed JWT of RFC 7523, which proves who the client is, or is itself the grant.
type assertion struct {
	Place       source.Node
	Key         *expression `yaml:"key"`
	Algorithm   string      `yaml:"algorithm"`
	KeyID       *expression `yaml:"key_id"`
	Certificate *expression `yaml:"certificate"`
	Claims      *expression `yaml:"claims"`
	As          string      `yaml:"as"`
}

func (l *loader) loadAssertion(a *assertion, exprScope expressionScope) {
	a.Place.RequireKey("key", "a jq expression for a private key in PEM, such as .secrets.private_key")
	if a.Algorithm != "" {
		requireOneOf(a.Place, "algorithm", a.Algorithm, "PS256", "PS384", "PS512", "RS256", "RS384", "RS512", "ES256", "ES384", "ES512")
	}
	a.As = cmp.Or(a.As, "client")
	requireOneOf(a.Place, "as", a.As, "client", "grant")
	for _, e := range []*expression{a.Key, a.KeyID, a.Certificate, a.Claims} {
		l.compileExpression(e, jq.Local, exprScope)
	}
}

// addTo adds nothing without a key, so that one adapter can offer both a secret and a certificate.
func (a *assertion) addTo(ctx context.Context, scope map[string]any, outgoing *tokenRequest) error {
	if a == nil {
		return nil
	}
	values, err := evalStrings(ctx, scope, a.Key, a.KeyID, a.Certificate)
	if err != nil || values[0] == "" {
		return err
	}
	local, err := evalObject(ctx, scope, a.Claims)
	if err != nil {
		return err
	}
	now := time.Now()
	claims := map[string]any{
		"iss": outgoing.clientID, "sub": outgoing.clientID, "aud": outgoing.url, "jti": rand.Text(),
		"iat": now.Unix(), "nbf": now.Unix(), "exp": now.Add(assertionTTL).Unix(),
	}
	maps.Copy(claims, local)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	signed, err := a.sign(claims, values[0], values[1], values[2])
	if err != nil {
		return fmt.Errorf("%s: %w", a.Place, err)
	}
	if a.As == "grant" {
		outgoing.fields["grant_type"], outgoing.fields["assertion"] = "urn:ietf:params:oauth:grant-type:jwt-bearer", signed
	} else {
		outgoing.fields["client_assertion_type"], outgoing.fields["client_assertion"] = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer", signed
	}
	return nil
}

func (a *assertion) sign(claims map[string]any, keyPEM, keyID, certificatePEM string) (string, error) {
	key, err := parsePrivateKey(keyPEM)
	if err != nil {
		return "", errors.New("key must yield an RSA or EC private key in PEM, without a passphrase")
	}
	options := new(jose.SignerOptions).WithType("JWT")
	if keyID != "" {
		options.WithHeader("kid", keyID)
	}
	if certificatePEM != "" {
		certificate := findPEMBlock(certificatePEM, "CERTIFICATE")
		if certificate.Bytes == nil {
			return "", errors.New("certificate must yield a certificate in PEM")
		}
		thumbprint := sha256.Sum256(certificate.Bytes)
		options.WithHeader("x5t#S256", base64.RawURLEncoding.EncodeToString(thumbprint[:]))
	}
	algorithm := cmp.Or(a.Algorithm, "PS256")
	if ecdsaKey, ok := key.(*ecdsa.PrivateKey); ok {
		algorithm = cmp.Or(a.Algorithm, fmt.Sprint("ES", min(ecdsaKey.Params().BitSize, 512))) // ES512 has P-521
	}
	var signature *jose.JSONWebSignature
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(algorithm), Key: key}, options)
	if err == nil {
		signature, err = signer.Sign(jsonvalue.Encode(claims))
	}
	if err != nil {
		return "", fmt.Errorf("the key cannot sign with %s; change one of them", algorithm)
	}
	return signature.CompactSerialize()
}

func parsePrivateKey(text string) (any, error) {
	switch block := findPEMBlock(text, "PRIVATE KEY"); block.Type {
	case "RSA PRIVATE KEY":
		return x509.ParsePKCS1PrivateKey(block.Bytes)
	case "EC PRIVATE KEY":
		return x509.ParseECPrivateKey(block.Bytes)
	default:
		return x509.ParsePKCS8PrivateKey(block.Bytes)
	}
}

// findPEMBlock passes over the other blocks of a file that holds both a key and its certificate.
func findPEMBlock(text, kind string) pem.Block {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if strings.HasSuffix(block.Type, kind) {
			return *block
		}
	}
	return pem.Block{}
}
