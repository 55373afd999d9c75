// Package jsonvalue reads and writes JSON whose numbers keep their digits.
// A value is nil, bool, string, json.Number, []any or map[string]any, as both jq and Rego take them.
package jsonvalue

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/big"
	"slices"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/internal/money"
)

const maxBufferBytes = 1 << 20

var (
	decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}
	buffers  = sync.Pool{New: func() any { return new([]byte) }}
)

// Decode reads exactly one value. It refuses duplicate keys, invalid UTF-8 and nesting beyond maxDepth.
func Decode(data []byte, maxDepth int) (any, error) {
	decoder := decoders.Get().(*jsontext.Decoder)
	decoder.Reset(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true)) // the map shows them at less cost
	defer decoders.Put(decoder)
	value, err := decode(decoder, maxDepth)
	if err != nil {
		return nil, err
	}
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("text follows the JSON value")
	}
	return value, nil
}

func decode(decoder *jsontext.Decoder, maxDepth int) (any, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	if decoder.StackDepth() > maxDepth {
		return nil, fmt.Errorf("nested more than %d deep", maxDepth)
	}
	switch token.Kind() {
	case '"':
		return token.String(), nil
	case '0':
		return json.Number(token.String()), nil
	case 't', 'f':
		return token.Bool(), nil
	case '[':
		return decodeArray(decoder, maxDepth)
	case '{':
		return decodeObject(decoder, maxDepth)
	default:
		return nil, nil
	}
}

func decodeArray(decoder *jsontext.Decoder, maxDepth int) (any, error) {
	array := []any{}
	for decoder.PeekKind() != ']' {
		element, err := decode(decoder, maxDepth)
		if err != nil {
			return nil, err
		}
		array = append(array, element)
	}
	_, err := decoder.ReadToken()
	return array, err
}

func decodeObject(decoder *jsontext.Decoder, maxDepth int) (any, error) {
	object := map[string]any{}
	for decoder.PeekKind() != '}' {
		token, err := decoder.ReadToken()
		if err != nil {
			return nil, err
		}
		key, existing := token.String(), len(object)
		if object[key], err = decode(decoder, maxDepth); err != nil {
			return nil, err
		}
		if len(object) == existing {
			return nil, fmt.Errorf("duplicate object member name %.100q", key)
		}
	}
	_, err := decoder.ReadToken()
	return object, err
}

// Unmarshal fills a struct from JSON that we stored ourselves, with its numbers exact.
func Unmarshal(data []byte, dest any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(dest)
}

// Encoded is compact JSON, which Encode copies as it is.
type Encoded []byte

// Members is an object in a given order, which costs less than a map. It can only be encoded.
type Members []Member

// Member is a name with its value.
type Member struct {
	Name  string
	Value any
}

// With adds a member.
func (m Members) With(name string, value any) Members { return append(m, Member{name, value}) }

// Encode writes a value with its keys in order. It also takes the whole numbers that jq makes.
func Encode(value any) (encoded []byte) {
	WithEncodedBuffer(value, func(borrowed []byte) { encoded = bytes.Clone(borrowed) })
	return encoded
}

// WithEncodedBuffer encodes a value into a buffer that use must not keep.
func WithEncodedBuffer(value any, use func([]byte)) {
	buffer := buffers.Get().(*[]byte)
	encoded := appendValue((*buffer)[:0], value)
	use(encoded)
	if cap(encoded) <= maxBufferBytes {
		*buffer = encoded
		buffers.Put(buffer)
	}
}

func appendValue(out []byte, value any) []byte {
	switch value := value.(type) {
	case nil:
		return append(out, "null"...)
	case string:
		out, _ = jsontext.AppendQuote(out, value) // invalid UTF-8 is replaced
		return out
	case json.Number:
		return append(out, value...)
	case bool:
		return strconv.AppendBool(out, value)
	case int:
		return strconv.AppendInt(out, int64(value), 10)
	case []string:
		if value == nil {
			return append(out, "null"...)
		}
		return appendList(out, value)
	case Encoded:
		return append(out, value...)
	case []any:
		return appendList(out, value)
	case Members:
		out = append(out, '{')
		for i, member := range value {
			out = appendMember(out, i, member.Name, member.Value)
		}
		return append(out, '}')
	case map[string]any:
		out = append(out, '{')
		keys := make([]string, 0, 16) // on the stack, for most objects
		for key := range value {
			keys = append(keys, key)
		}
		slices.Sort(keys)
		for i, key := range keys {
			out = appendMember(out, i, key, value[key])
		}
		return append(out, '}')
	default:
		encoded, err := json.Marshal(value)
		if err != nil {
			return append(out, "null"...) // NaN and infinity, as jq writes them
		}
		return append(out, encoded...)
	}
}

func appendMember(out []byte, position int, name string, value any) []byte {
	if position > 0 {
		out = append(out, ',')
	}
	out, _ = jsontext.AppendQuote(out, name)
	return appendValue(append(out, ':'), value)
}

func appendList[T any](out []byte, list []T) []byte {
	out = append(out, '[')
	for i, element := range list {
		if i > 0 {
			out = append(out, ',')
		}
		if capacity := cap(out) - len(out); capacity < len(out)/16 {
			out = slices.Grow(out, len(out)) // append would copy a long text at each further quarter
		}
		out = appendValue(out, element)
	}
	return append(out, ']')
}

// MapLeaves copies a value, with each scalar replaced by what change makes of it.
func MapLeaves(value any, change func(any) any) any {
	switch value := value.(type) {
	case []any:
		copied := make([]any, len(value))
		for i, element := range value {
			copied[i] = MapLeaves(element, change)
		}
		return copied
	case map[string]any:
		copied := make(map[string]any, len(value))
		for key, field := range value {
			copied[key] = MapLeaves(field, change)
		}
		return copied
	default:
		return change(value)
	}
}

// Text is a string itself, and the JSON of anything else.
func Text(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	return string(Encode(value))
}

// Walk visits every value below root, with the keys that lead to it. Arrays add nothing to the path.
func Walk(root any, visit func(path []string, value any)) { walk(root, nil, visit) }

func walk(value any, path []string, visit func([]string, any)) {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			visit(path, element)
			walk(element, path, visit)
		}
	case map[string]any:
		for key, field := range value {
			below := append(path, key) //nolint:gocritic // visit does not keep the path
			visit(below, field)
			walk(field, below, visit)
		}
	}
}

// Scalar turns any of jq's kinds of number into a json.Number, and leaves other values alone.
func Scalar(value any) any {
	switch value.(type) {
	case int, float64, *big.Int:
		if text := string(Encode(value)); text != "null" {
			return json.Number(text)
		}
		return nil
	}
	return value
}

// Canonicalize gives equal values one spelling: 5.0 is 5.00.
func Canonicalize(value any) string {
	return string(Encode(MapLeaves(value, func(leaf any) any {
		if text, isNumber := leaf.(json.Number); isNumber {
			if number, err := money.ParseComputed(string(text)); err == nil {
				return number.Reduced().Number()
			}
		}
		return leaf
	})))
}
