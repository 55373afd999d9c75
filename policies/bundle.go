package policies

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/bundle"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/source"
)

const (
	bundlePrefix     = "bundle:"
	maxUnpackedBytes = 64 << 20
	maxBundleFiles   = 10_000
)

// Bundle is the contents of an OPA bundle whose signature has been verified.
type Bundle struct {
	Files   []File
	Version BundleVersion
}

// IsBundled reports whether the file came from a bundle, and not from a directory.
func (f File) IsBundled() bool { return strings.HasPrefix(f.Path, bundlePrefix) }

// ReadBundle verifies an OPA bundle, and returns its rules and data, without its tests.
func ReadBundle(archive []byte, settings *config.Bundle) (*Bundle, error) {
	key, err := source.ReadText(settings.PublicKey)
	if err != nil {
		return nil, err
	}
	if !strings.Contains(key, "-----BEGIN ") || strings.Contains(key, "PRIVATE KEY") {
		return nil, source.Diagnostic{File: settings.PublicKey, Message: "is not a public key in PEM; make one with: openssl pkey -in PRIVATE_KEY -pubout"}
	}
	if err := checkUnpackedSize(archive); err != nil {
		return nil, err
	}
	// Naming the key here keeps a bundle from choosing its own.
	const keyID = "configured"
	keys := map[string]*bundle.KeyConfig{keyID: {Key: strings.TrimSpace(key), Algorithm: settings.Algorithm}}
	read, err := bundle.NewCustomReader(bundle.NewTarballLoaderWithBaseURL(bytes.NewReader(archive), "")).
		WithBundleVerificationConfig(bundle.NewVerificationConfig(keys, keyID, settings.Scope, nil)).
		WithCapabilities(getCapabilities()).WithRegoVersion(ast.RegoV1).Read()
	if errors.As(err, new(ast.Errors)) {
		return nil, fmt.Errorf("the bundle's Rego cannot be read: %w", err)
	} else if err != nil {
		return nil, fmt.Errorf("the bundle is refused: %w; make it with `opa build --bundle --signing-key`, "+
			"and check public_key, algorithm (%s) and scope", err, settings.Algorithm)
	}
	if len(read.WasmModules)+len(read.PlanModules) > 0 {
		return nil, errors.New("the bundle is compiled for another target; build it with --target rego")
	}
	version, err := readBundleVersion(&read, key, settings.Scope)
	if err != nil {
		return nil, err
	}
	var files []File
	for _, module := range read.Modules {
		if name := strings.TrimPrefix(module.RelativePath, "/"); !isTest(name) {
			files = append(files, File{Path: bundlePrefix + name, Name: name, Text: source.NormalizeNewlines(string(module.Raw))})
		}
	}
	slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.Name, b.Name) })
	// The signature covers the data as OPA reads it, so that reading is the one to use.
	if len(read.Data) > 0 {
		files = append(files, File{Path: bundlePrefix + "data.json", Name: "data.json", Text: string(jsonvalue.Encode(read.Data))})
	}
	return &Bundle{Files: files, Version: version}, nil
}

// checkUnpackedSize comes first, since OPA unpacks the whole bundle into memory before it looks at the signature.
func checkUnpackedSize(archive []byte) error {
	tooLarge := fmt.Errorf("the bundle unpacks to more than %d MiB or %d files; leave out what is not policy", maxUnpackedBytes>>20, maxBundleFiles)
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return errors.New("the bundle is not a .tar.gz file; make it with `opa build`")
	}
	limited := &io.LimitedReader{R: unzipped, N: maxUnpackedBytes}
	entries, left := tar.NewReader(limited), int64(maxUnpackedBytes)
	for range maxBundleFiles + 1 {
		header, err := entries.Next()
		switch {
		case limited.N == 0, err == nil && header.Size > left:
			return tooLarge
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("the bundle is damaged or cut short: %w", err)
		}
		left -= header.Size
	}
	return tooLarge
}
