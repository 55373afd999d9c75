package audit

import (
	"encoding/base64"
	"slices"
	"strconv"
	"strings"
)

// endorsementPrefix separates an endorsement's signed message from a checkpoint's, which starts with the log's name.
const endorsementPrefix = "signing key rotation\n"

// Endorse signs next as the successor of s, so that a holder of only s's public key can trust next.
func (s *Signer) Endorse(next PublicKey) (string, error) {
	signature, err := s.signer.Sign([]byte(endorsementPrefix + next.text))
	return base64.StdEncoding.EncodeToString(signature), err
}

// HasEndorsed reports whether endorsement is the result of Endorse(next) with the key that is in force in k.
func (k PublicKey) HasEndorsed(next PublicKey, endorsement string) bool {
	signature, err := base64.StdEncoding.DecodeString(endorsement)
	return err == nil && k.verifiers[0].Verify([]byte(endorsementPrefix+next.text), signature)
}

// Includes reports whether the key that is in force in other is among k's keys, in force or retired.
func (k PublicKey) Includes(other PublicKey) bool {
	inForce, _, _ := strings.Cut(other.text, ",")
	return slices.ContainsFunc(strings.Split(k.text, ","), func(part string) bool {
		key, _, _ := strings.Cut(part, "@")
		return key == inForce
	})
}

// GenerateSuccessor returns the contents of a key file with a new key pair, in which k is retired at size records.
func (k PublicKey) GenerateSuccessor(size int64) (string, error) {
	pair, err := newPair(k.LogName())
	if err != nil {
		return "", err
	}
	keys := strings.Split(k.text, ",")
	keys[0] += "@" + strconv.FormatInt(size, 10)
	return pair + "," + strings.Join(keys, ","), nil
}

// ParseKeyFile returns the public key in the contents of a KeyFile.
func ParseKeyFile(contents string) (PublicKey, error) {
	signer, err := parseSigner(KeyFile, contents)
	if err != nil {
		return PublicKey{}, err
	}
	return signer.PublicKey, nil
}
