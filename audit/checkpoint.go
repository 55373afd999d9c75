package audit

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/countersign-mcp/countersign/internal/keyfile"
)

// Checkpoint is what a signed note says of the log.
type Checkpoint struct {
	Size int64
	root tlog.Hash
}

// ErrOtherKey reports a key file that does not belong to the ledger.
var ErrOtherKey = errors.New("the ledger's last checkpoint does not match keys/audit.key; restore the key that belongs to it")

// PublicKey checks checkpoints. Its text is the key in force, then ",KEY@SIZE" for each retired one,
// which vouches only for a log of up to that size.
type PublicKey struct {
	text      string
	verifiers []note.Verifier
	limits    map[uint32]int64 // by a retired key's hash
}

// ParsePublicKey reads what `audit key` prints.
func ParsePublicKey(text string) (key PublicKey, err error) {
	key = PublicKey{text: strings.TrimSpace(text), limits: map[uint32]int64{}}
	for part := range strings.SplitSeq(key.text, ",") {
		part, size, retired := strings.Cut(part, "@")
		verifier, err := note.NewVerifier(part)
		if err == nil && retired {
			key.limits[verifier.KeyHash()], err = strconv.ParseInt(size, 10, 64)
		}
		if err != nil {
			return PublicKey{}, errors.New("this is not a public key; give the text that `countersign audit key` prints")
		}
		key.verifiers = append(key.verifiers, verifier)
	}
	return key, nil
}

func (k PublicKey) String() string { return k.text }

// LogName stays the same through rotations.
func (k PublicKey) LogName() string { return k.verifiers[0].Name() }

// Open checks a checkpoint's signature.
func (k PublicKey) Open(signed string) (checkpoint Checkpoint, err error) {
	opened, err := note.Open([]byte(signed), note.VerifierList(k.verifiers...))
	if err != nil {
		return checkpoint, errors.New("the checkpoint was not signed with this key, or was edited")
	}
	lines := strings.Split(opened.Text, "\n")
	if len(lines) < 4 || lines[0] != k.LogName() {
		return checkpoint, errors.New("the signed note is not a checkpoint of this log")
	}
	if checkpoint.Size, err = strconv.ParseInt(lines[1], 10, 64); err == nil {
		checkpoint.root, err = tlog.ParseHash(lines[2])
	}
	if limit, retired := k.limits[opened.Sigs[0].Hash]; retired && checkpoint.Size > limit {
		err = fmt.Errorf("the checkpoint was signed with a key that was retired at record %d", limit)
	}
	return checkpoint, err
}

// Signer signs checkpoints.
type Signer struct {
	PublicKey
	signer note.Signer
	path   string
}

// KeyFile is the name of the signing key's file.
const KeyFile = "audit.key"

// LoadSigner reads the log's key from dataDir, and makes one the first time.
func LoadSigner(dataDir string) (*Signer, error) {
	pair, err := keyfile.Load(dataDir, KeyFile, func() (string, error) { return newPair("countersign/" + strings.ToLower(rand.Text()[:10])) })
	if err != nil {
		return nil, err
	}
	return parseSigner(keyfile.Path(dataDir, KeyFile), pair)
}

func newPair(logName string) (string, error) {
	private, public, err := note.GenerateKey(rand.Reader, logName)
	return private + "\n" + public, err
}

func parseSigner(path, pair string) (*Signer, error) {
	private, public, _ := strings.Cut(pair, "\n")
	signer, errPrivate := note.NewSigner(strings.TrimSpace(private))
	key, errPublic := ParsePublicKey(public)
	if errPrivate != nil || errPublic != nil || signer.KeyHash() != key.verifiers[0].KeyHash() {
		return nil, fmt.Errorf("%s is damaged; restore it from a backup", path)
	}
	return &Signer{key, signer, path}, nil
}

// Current is the key that the file holds now, since another process may have rotated it. If that cannot be read, it is this one.
func (s *Signer) Current() *Signer {
	pair, _ := os.ReadFile(s.path)
	if current, err := parseSigner(s.path, string(pair)); err == nil {
		return current
	}
	return s
}

// Rotate puts a new key in the file. Of this one it keeps the public half, for checkpoints of up to size records.
func (s *Signer) Rotate(size int64) (*Signer, error) {
	pair, err := s.GenerateSuccessor(size)
	if err != nil {
		return nil, err
	}
	if err := keyfile.Replace(s.path, pair); err != nil {
		return nil, err
	}
	return parseSigner(s.path, pair)
}

// Sign makes a checkpoint of the tree: the log's name, its size and its root, on a line each.
func (s *Signer) Sign(tree *Tree) (string, error) {
	signed, err := note.Sign(&note.Note{Text: fmt.Sprintf("%s\n%d\n%s\n", s.signer.Name(), tree.size, tree.root())}, s.signer)
	return string(signed), err
}

// Resume rebuilds the tree of a stored checkpoint. It checks the frontier against the signature,
// so that someone who can write to the database cannot get another history signed.
func (s *Signer) Resume(signed string, frontier []byte) (*Tree, error) {
	checkpoint, err := s.Open(signed)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrOtherKey, err)
	}
	tree := &Tree{size: checkpoint.Size}
	for height := range min(len(frontier)/tlog.HashSize, len(tree.latest)) {
		tree.latest[height] = tlog.Hash(frontier[height*tlog.HashSize:])
	}
	if tree.root() != checkpoint.root {
		return nil, errors.New("the ledger's Merkle tree does not match its last checkpoint")
	}
	return tree, nil
}
