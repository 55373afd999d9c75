package policies

import (
	"encoding/binary"
	"math/bits"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

const (
	// maxKeyBytes bounds the work at each position of a text. A longer value is indexed in chunks of this size.
	maxKeyBytes = 64
	anchorBytes = 4
)

// foldedText is a text reduced to its letters and digits, in lower case and without diacritics,
// so that two spellings of a value compare equal whatever their case, spacing and punctuation.
type foldedText struct {
	bytes     []byte
	wordStart []bool // for each byte, whether a word starts there
}

// reset replaces the contents with the folded form of text, reusing the buffers.
func (f *foldedText) reset(text string) {
	f.bytes, f.wordStart = f.bytes[:0], f.wordStart[:0]
	afterSeparator := true
	for _, r := range text {
		start := len(f.bytes)
		f.bytes = appendFolded(f.bytes, r)
		if len(f.bytes) == start {
			afterSeparator = afterSeparator || !unicode.IsMark(r)
			continue
		}
		isUnspaced := r >= 0xE00 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai)
		f.wordStart = append(f.wordStart, afterSeparator || isUnspaced)
		for len(f.wordStart) < len(f.bytes) {
			f.wordStart = append(f.wordStart, false)
		}
		afterSeparator = isUnspaced
	}
}

// isWordBoundary reports whether a word starts or ends before the byte at index.
func (f *foldedText) isWordBoundary(index int) bool {
	return index == len(f.bytes) || f.wordStart[index]
}

// isNumberBoundary reports whether index does not split a run of digits.
func (f *foldedText) isNumberBoundary(index int) bool {
	return f.isWordBoundary(index) || !isDigit(f.bytes[index-1]) || !isDigit(f.bytes[index])
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

// appendFolded appends the folded form of r, which is empty unless r decomposes into letters or digits.
func appendFolded(out []byte, r rune) []byte {
	switch {
	case 'a' <= r && r <= 'z', '0' <= r && r <= '9':
		return append(out, byte(r))
	case 'A' <= r && r <= 'Z':
		return append(out, byte(r)+'a'-'A')
	case r < utf8.RuneSelf:
		return out
	case r == 'ß' || r == 'ẞ':
		return append(out, "ss"...)
	}
	for _, part := range norm.NFKD.String(string(r)) {
		if unicode.IsLetter(part) || unicode.IsDigit(part) {
			out = utf8.AppendRune(out, unicode.ToLower(unicode.ToUpper(part)))
		}
	}
	return out
}

func foldText(text string) string {
	var folded []byte
	for _, r := range text {
		folded = appendFolded(folded, r)
	}
	return string(folded)
}

// splitIntoKeys returns the index keys of a folded value: the value itself, or chunks of maxKeyBytes that cover it.
func splitIntoKeys(folded string) (keys []string) {
	for start := 0; start < len(folded); start += maxKeyBytes {
		end := min(start+maxKeyBytes, len(folded))
		keys = append(keys, folded[max(0, end-maxKeyBytes):end])
	}
	return keys
}

// valueIndex finds any number of folded values in a text, in time that is linear in the text's length.
// Its size is linear in the values' total length, with no node per byte as in a trie. The zero value is empty.
type valueIndex[T any] struct {
	entries    map[string]T
	lengths    map[uint32]uint64 // by a key's first anchorBytes: bit n-1 is set if such a key has n bytes
	firstBytes [256]bool
}

// put stores an entry under a key from splitIntoKeys.
func (x *valueIndex[T]) put(key string, entry T) {
	if x.entries == nil {
		x.entries, x.lengths = map[string]T{}, map[uint32]uint64{}
	}
	x.entries[key], x.firstBytes[key[0]] = entry, true
	if len(key) >= anchorBytes {
		x.lengths[binary.LittleEndian.Uint32([]byte(key[:anchorBytes]))] |= 1 << (len(key) - 1)
	}
}

// scan calls visit for each occurrence in text of a key of at least minBytes, in the order of their starts.
func (x *valueIndex[T]) scan(text []byte, minBytes int, visit func(start, end int, entry T)) {
	for start, first := range text {
		if !x.firstBytes[first] {
			continue
		}
		lengths := uint64(1<<(anchorBytes-1) - 1)
		if start+anchorBytes <= len(text) {
			lengths |= x.lengths[binary.LittleEndian.Uint32(text[start:])]
		}
		for lengths &^= 1<<(minBytes-1) - 1; lengths != 0; lengths &= lengths - 1 {
			end := start + bits.TrailingZeros64(lengths) + 1
			if end > len(text) {
				break
			}
			if entry, found := x.entries[string(text[start:end])]; found {
				visit(start, end, entry)
			}
		}
	}
}

// span is a half-open range of bytes in a folded text.
type span struct{ start, end int }

// replaceSpans replaces with Hidden each part of text that folds to one of spans, which must be ordered and disjoint.
func replaceSpans(text string, spans []span) string {
	var out strings.Builder
	var buffer []byte
	foldedOffset, isInside := 0, false
	for offset, r := range text {
		if len(spans) == 0 {
			return out.String() + text[offset:]
		}
		buffer = appendFolded(buffer[:0], r)
		foldedOffset += len(buffer)
		if !isInside && foldedOffset <= spans[0].start {
			out.WriteRune(r)
			continue
		}
		if !isInside {
			out.WriteString(MaskPlaceholder)
		}
		isInside = true
		for len(spans) > 0 && foldedOffset >= spans[0].end {
			spans = spans[1:]
			isInside = len(spans) > 0 && foldedOffset > spans[0].start
		}
	}
	return out.String()
}
