package policies

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/bundle"
	"golang.org/x/mod/semver"
)

const rollbackRemedy = "to roll back, build those rules again with a newer `opa build --revision`"

// BundleVersion identifies a verified bundle. The signature covers every field but Signer.
type BundleVersion struct {
	Signer   string `json:"signer"`    // hash of the configured public key and scope
	Digest   string `json:"digest"`    // hash of the signature's payload, which repacking the archive does not change
	Revision string `json:"revision"`  // from the manifest; may be empty
	IssuedAt int64  `json:"issued_at"` // the signature's iat claim, or 0
}

// readBundleVersion extracts the version from a bundle whose signature OPA has verified.
func readBundleVersion(verified *bundle.Bundle, publicKey, scope string) (BundleVersion, error) {
	_, token, _ := strings.Cut(verified.Signatures.Signatures[0], ".")
	encodedPayload, _, _ := strings.Cut(token, ".")
	payload, errDecode := base64.RawURLEncoding.DecodeString(encodedPayload)
	var claims bundle.DecodedSignature
	if err := errors.Join(errDecode, json.Unmarshal(payload, &claims)); err != nil {
		return BundleVersion{}, fmt.Errorf("reading the bundle's signature: %w", err)
	}
	signer := sha256.Sum256([]byte(strings.Join(strings.Fields(publicKey), "") + " " + scope))
	digest := sha256.Sum256(payload)
	return BundleVersion{
		Signer: hex.EncodeToString(signer[:]), Digest: hex.EncodeToString(digest[:]),
		Revision: verified.Manifest.Revision, IssuedAt: claims.IssuedAt,
	}, nil
}

// CheckNotOlder returns an error if activating v would be a rollback. history lists the bundles
// that have been active under the same Signer, oldest first.
func (v BundleVersion) CheckNotOlder(history []BundleVersion) error {
	switch index := slices.Index(history, v); {
	case index >= 0 && index == len(history)-1:
		return nil
	case index >= 0:
		return fmt.Errorf("the bundle is rejected: it is older than the active one, which has replaced it; %s", rollbackRemedy)
	}
	for _, earlier := range slices.Backward(history) {
		switch {
		case v.IssuedAt != 0 && v.IssuedAt < earlier.IssuedAt:
			return fmt.Errorf("the bundle is rejected: its iat claim %d is older than %d, which has been active; sign it again", v.IssuedAt, earlier.IssuedAt)
		case v.IssuedAt > earlier.IssuedAt && earlier.IssuedAt != 0:
			// The signing times decide, whatever the revisions are.
		case compareRevisions(v.Revision, earlier.Revision) < 0:
			return fmt.Errorf("the bundle is rejected: its revision %q is older than %q, which has been active; %s", v.Revision, earlier.Revision, rollbackRemedy)
		case v.Revision == "" && v.IssuedAt == 0 && (earlier.Revision != "" || earlier.IssuedAt != 0):
			return errors.New("the bundle is rejected: it has no revision, so it counts as older than one that has; build it with `opa build --revision`")
		}
	}
	return nil
}

// compareRevisions orders two timestamps, dates or version numbers such as 7 and v1.2.3.
// It returns 0 for revisions that have no order, such as commit hashes.
func compareRevisions(a, b string) int {
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		timeA, errA := time.Parse(layout, a)
		timeB, errB := time.Parse(layout, b)
		if cmp.Or(errA, errB) == nil {
			return timeA.Compare(timeB)
		}
	}
	versionA, versionB := "v"+strings.TrimPrefix(a, "v"), "v"+strings.TrimPrefix(b, "v")
	if semver.IsValid(versionA) && semver.IsValid(versionB) {
		return semver.Compare(versionA, versionB)
	}
	return 0
}
