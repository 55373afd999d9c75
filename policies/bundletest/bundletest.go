// Package bundletest makes bundles for tests, with OPA's own signer and writer.
package bundletest

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"testing"

	"github.com/open-policy-agent/opa/v1/bundle"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

// Algorithm is that of every Signer.
const Algorithm = "ES256"

// Signer has a new pair of keys, in PEM.
type Signer struct {
	Public, Private string

	t *testing.T
}

// NewSigner makes the keys.
func NewSigner(t *testing.T) Signer {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testenv.RequireNoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	testenv.RequireNoError(t, err)
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	testenv.RequireNoError(t, err)
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return Signer{encode("PUBLIC KEY", public), encode("PRIVATE KEY", private), t}
}

// Contents is a bundle's Rego by file name, and its data.
type Contents struct {
	Modules  map[string]string
	Data     map[string]any
	Revision string // for the manifest
}

func (c Contents) buildBundle() bundle.Bundle {
	b := bundle.Bundle{Data: c.Data, Manifest: bundle.Manifest{Revision: c.Revision}}
	b.Manifest.Init()
	if b.Data == nil {
		b.Data = map[string]any{}
	}
	for name, source := range c.Modules {
		b.Modules = append(b.Modules, bundle.ModuleFile{URL: "/" + name, Path: "/" + name, Raw: []byte(source)})
	}
	return b
}

// BuildSigned is a good bundle.
func (s Signer) BuildSigned(c Contents) []byte { return s.BuildTampered(c, c) }

// BuildTampered has the signature of some contents, and holds others.
func (s Signer) BuildTampered(signed, contents Contents) []byte {
	original, changed := signed.buildBundle(), contents.buildBundle()
	testenv.RequireNoError(s.t, original.GenerateSignature(bundle.NewSigningConfig(s.Private, Algorithm, ""), "", false))
	changed.Signatures = original.Signatures
	return s.writeArchive(changed)
}

// BuildUnsigned has no signature.
func (s Signer) BuildUnsigned(c Contents) []byte { return s.writeArchive(c.buildBundle()) }

func (s Signer) writeArchive(b bundle.Bundle) []byte {
	var archive bytes.Buffer
	testenv.RequireNoError(s.t, bundle.NewWriter(&archive).DisableFormat(true).Write(b))
	return archive.Bytes()
}
