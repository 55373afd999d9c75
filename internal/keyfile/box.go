package keyfile

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"os"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json"
)

// Box encrypts and authenticates small values. The first key in its file encrypts; every key can decrypt.
type Box struct {
	path string
	ring atomic.Pointer[ring]
}

type ring struct {
	text string
	keys []cipher.AEAD
}

func newRing(text string) *ring {
	r := &ring{text: text}
	for secret := range strings.FieldsSeq(text) {
		key := sha256.Sum256([]byte(secret))
		block, _ := aes.NewCipher(key[:]) // neither fails for a key of this size
		aead, _ := cipher.NewGCMWithRandomNonce(block)
		r.keys = append(r.keys, aead)
	}
	return r
}

func newSecret() (string, error) { return rand.Text() + rand.Text(), nil }

// LoadBox reads a key under dataDir, making it first if need be.
func LoadBox(dataDir, name string) (*Box, error) {
	text, err := Load(dataDir, name, newSecret)
	if err != nil {
		return nil, err
	}
	b := &Box{path: Path(dataDir, name)}
	b.ring.Store(newRing(text))
	return b, nil
}

// AddBoxKey prepends a new key to the named key file, making it the encryption key.
func AddBoxKey(dataDir, name string) error {
	text, err := Load(dataDir, name, newSecret)
	if err != nil {
		return err
	}
	secret, _ := newSecret()
	return Replace(Path(dataDir, name), secret+"\n"+text)
}

// DropOldBoxKeys removes all but the newest key from the named key file.
func DropOldBoxKeys(dataDir, name string) error {
	text, err := Load(dataDir, name, newSecret)
	if err != nil {
		return err
	}
	return Replace(Path(dataDir, name), strings.Fields(text)[0])
}

// keys reads the file each time, so that a rotation holds at once on every replica. If it cannot, the last keys serve.
func (b *Box) keys() []cipher.AEAD {
	data, _ := os.ReadFile(b.path)
	existing := b.ring.Load()
	if text := strings.TrimSpace(string(data)); text != "" && text != existing.text {
		existing = newRing(text)
		b.ring.Store(existing)
	}
	return existing.keys
}

// Seal encrypts a value as JSON, into text that fits in a URL. It opens only for the same purpose.
// A value that is not valid JSON, as with text that is not UTF-8, never opens.
func (b *Box) Seal(purpose string, value any) string {
	plain, _ := json.Marshal(value)
	return b.seal(purpose, plain)
}

func (b *Box) seal(purpose string, plain []byte) string {
	return base64.RawURLEncoding.EncodeToString(b.keys()[0].Seal(nil, nil, plain, []byte(purpose)))
}

// Open decrypts sealed into dest and reports whether it succeeded.
func (b *Box) Open(purpose, sealed string, dest any) bool {
	plain, ok := b.open(purpose, sealed)
	return ok && json.Unmarshal(plain, dest) == nil
}

func (b *Box) open(purpose, sealed string) (plain []byte, ok bool) {
	data, err := base64.RawURLEncoding.Strict().DecodeString(sealed)
	if err != nil || base64.RawURLEncoding.EncodedLen(len(data)) != len(sealed) { // the decoder skips line ends
		return nil, false
	}
	for _, key := range b.keys() {
		if plain, err = key.Open(nil, nil, data, []byte(purpose)); err == nil {
			return plain, true
		}
	}
	return nil, false
}

// Reseal re-encrypts sealed with the newest key. It returns sealed unchanged if decryption fails.
func (b *Box) Reseal(purpose, sealed string) string {
	if plain, ok := b.open(purpose, sealed); ok {
		return b.seal(purpose, plain)
	}
	return sealed
}
