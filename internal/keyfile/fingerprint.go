package keyfile

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// ReadBoxFingerprints returns a fingerprint of each key in a Box's file, newest first. It creates a missing file, as LoadBox does.
// A fingerprint is an HMAC under the secret, since the secret's plain hash is the encryption key.
func ReadBoxFingerprints(dataDir, name string) ([]string, error) {
	text, err := Load(dataDir, name, newSecret)
	if err != nil {
		return nil, err
	}
	var fingerprints []string
	for secret := range strings.FieldsSeq(text) {
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte("countersign key fingerprint"))
		fingerprints = append(fingerprints, hex.EncodeToString(mac.Sum(nil)))
	}
	return fingerprints, nil
}
