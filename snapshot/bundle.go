package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/policies"
)

const (
	maxBundleBytes = 16 << 20
	fetchTimeout   = 20 * time.Second
)

// FetchResult is what a bundle's file or URL last gave. Nothing in it has been verified.
type FetchResult struct {
	Origin  config.BundleOrigin
	Archive []byte
	Err     error // why there is no archive

	tag string // the ETag, or a file's size and time
}

// Fetch returns last again if the origin says that it has not changed.
func Fetch(ctx context.Context, origin config.BundleOrigin, last FetchResult) FetchResult {
	if last.Origin != origin || last.Err != nil {
		last = FetchResult{Origin: origin}
	}
	fetch := last.download
	if origin.File != "" {
		fetch = last.readFile
	}
	if err := fetch(ctx); err != nil {
		if urlErr, ok := errors.AsType[*url.Error](err); ok {
			err = urlErr.Err // the address may hold a secret
		}
		return FetchResult{Origin: origin, Err: fmt.Errorf("the bundle cannot be fetched: %w", err)}
	}
	return last
}

func (f *FetchResult) readFile(context.Context) error {
	file, err := os.Open(f.Origin.File)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if tag := fmt.Sprint(info.Size(), info.ModTime().UnixNano()); tag != f.tag {
		return f.readArchive(file, tag)
	}
	return nil
}

func (f *FetchResult) download(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, f.Origin.URL, nil)
	if err != nil {
		return err
	}
	// Left to itself, the client would unzip a bundle that a server labels with Content-Encoding.
	request.Header.Set("Accept-Encoding", "identity")
	if f.Origin.Token != "" {
		request.Header.Set("Authorization", "Bearer "+f.Origin.Token)
	}
	if f.tag != "" {
		request.Header.Set("If-None-Match", f.tag)
	}
	response, err := (&http.Client{Timeout: fetchTimeout}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode == http.StatusOK:
		return f.readArchive(response.Body, response.Header.Get("ETag"))
	case response.StatusCode == http.StatusNotModified && f.tag != "":
		return nil
	}
	return fmt.Errorf("its server answers %d %s; check url and token", response.StatusCode, http.StatusText(response.StatusCode))
}

func (f *FetchResult) readArchive(reader io.Reader, tag string) (err error) {
	f.tag = tag
	f.Archive, err = io.ReadAll(io.LimitReader(reader, maxBundleBytes+1))
	if len(f.Archive) > maxBundleBytes {
		return fmt.Errorf("it is larger than %d MiB; leave out what is not policy", maxBundleBytes>>20)
	}
	return err
}

func getCachedBundlePath(c *config.Config) string {
	return filepath.Join(c.DataDir, "last-good-bundle.tar.gz")
}

// readCachedBundle is the last bundle that a server had in force. It is verified like any other.
func readCachedBundle(c *config.Config) FetchResult {
	return Fetch(context.Background(), config.BundleOrigin{File: getCachedBundlePath(c)}, FetchResult{})
}

// ReadCachedBundleVersion returns the version of the bundle in data_dir, or nil if there is no valid one.
func (s *Snapshot) ReadCachedBundleVersion() *policies.BundleVersion {
	bundle, err := policies.ReadBundle(readCachedBundle(s.Config).Archive, s.Config.Bundle)
	if err != nil {
		return nil
	}
	return &bundle.Version
}

// readLocalBundle is the bundle that can be had without the network.
func readLocalBundle(c *config.Config) (fetched FetchResult) {
	if c.Bundle == nil {
		return fetched
	}
	if c.Bundle.File != "" {
		return Fetch(context.Background(), c.Bundle.BundleOrigin, fetched)
	}
	fetched = readCachedBundle(c)
	if errors.Is(fetched.Err, os.ErrNotExist) {
		fetched.Err = fmt.Errorf("no server has kept the bundle in %s yet; run one, or name a folder with --policies", c.DataDir)
	}
	return fetched
}

// CacheBundle saves the bundle for a start at which its origin is away, or has a bad one.
func (s *Snapshot) CacheBundle() error {
	if s.bundle == nil || slices.Equal(s.bundle, readCachedBundle(s.Config).Archive) {
		return nil
	}
	tempFile, err := os.CreateTemp(s.Config.DataDir, ".bundle")
	if err != nil {
		return fmt.Errorf("the bundle cannot be kept: %w", err)
	}
	defer os.Remove(tempFile.Name())
	_, err = tempFile.Write(s.bundle)
	if err := errors.Join(err, tempFile.Sync(), tempFile.Close()); err != nil {
		return fmt.Errorf("the bundle cannot be kept: %w", err)
	}
	return os.Rename(tempFile.Name(), getCachedBundlePath(s.Config))
}
