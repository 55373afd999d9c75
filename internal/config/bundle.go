package config

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/internal/source"
)

// Bundle says where a signed OPA bundle comes from, and whose signature it must have.
type Bundle struct {
	Place source.Node
	BundleOrigin
	PublicKey string        `yaml:"public_key"` // a file
	Algorithm string        `yaml:"algorithm"`
	Scope     string        `yaml:"scope"`
	Interval  time.Duration `yaml:"every"`
}

// BundleOrigin has a file or a URL.
type BundleOrigin struct {
	File  string `yaml:"file"`
	URL   string `yaml:"url"`
	Token string `yaml:"token"`
}

func (c *Config) checkBundle(unused []string) {
	b := c.Bundle
	if b == nil {
		return
	}
	node := b.Place
	if b.File != "" && b.URL+b.Token != "" || b.File+b.URL == "" && !slices.Contains(unused, "bundle.url") {
		node.Errorf("a bundle has either a file, or a url and perhaps a token")
	}
	checkURL(node.Key("url"), b.URL)
	node.RequireKey("public_key", "the PEM file of the key that checks the signature, since no unsigned bundle is loaded")
	b.File, b.PublicKey, b.Algorithm = c.ResolvePath(b.File), c.ResolvePath(b.PublicKey), strings.ToUpper(cmp.Or(b.Algorithm, "RS256"))
	// With a shared secret, whoever can check a bundle could also sign one.
	node.Key("algorithm").RequireOneOf("algorithm", b.Algorithm, []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512"})
	if b.File != "" {
		b.Interval = cmp.Or(b.Interval, time.Second)
	}
	b.Interval = cmp.Or(b.Interval, time.Minute)
}
