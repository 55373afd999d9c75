package source

import (
	"encoding"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/countersign-mcp/countersign/internal/money"
)

// Decode fills target from this node by its fields' yaml tags, reporting each unknown key and wrong type.
// Numbers keep their digits. What the file leaves out keeps the value that it had.
func (p Node) Decode(target any) { p.decode(reflect.ValueOf(target).Elem()) }

func (p Node) decode(target reflect.Value) {
	if target.Kind() == reflect.Struct {
		if nodeField := target.FieldByName("Place"); nodeField.IsValid() {
			nodeField.Set(reflect.ValueOf(p))
		}
	}
	if !p.IsPresent() {
		return
	}
	if text, ok := target.Addr().Interface().(encoding.TextUnmarshaler); ok {
		p.decodeText(func(value string) error { return text.UnmarshalText([]byte(value)) })
		return
	}
	switch target.Kind() {
	case reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		p.decode(target.Elem())
	case reflect.Struct:
		p.decodeStruct(target)
	case reflect.Map:
		p.decodeMap(target)
	case reflect.Slice:
		p.decodeList(target)
	case reflect.Interface:
		target.Set(reflect.ValueOf(p.toJSON()))
	default:
		p.decodeText(func(value string) error { return setScalar(target, value) })
	}
}

func (p Node) requireKind(kind yaml.Kind, suggestion string) bool {
	if p.node.Kind != kind {
		p.Errorf("expected %s", suggestion)
	}
	return p.node.Kind == kind
}

func (p Node) decodeText(set func(string) error) {
	if p.requireKind(yaml.ScalarNode, "one value here; put text that starts with { or [ in single quotes") {
		if err := set(p.node.Value); err != nil {
			p.Errorf("%q is %v", p.node.Value, err)
		}
	}
}

// ignoredPrefix starts a key that only holds YAML anchors.
const ignoredPrefix = "x-"

// indexFieldsByKey gives the index of the field that each of a struct's keys fills.
func indexFieldsByKey(t reflect.Type) map[string][]int {
	keys := map[string][]int{}
	for _, field := range reflect.VisibleFields(t) {
		if name := field.Tag.Get("yaml"); name != "" {
			keys[name] = field.Index
		}
	}
	return keys
}

func (p Node) decodeStruct(target reflect.Value) {
	if !p.requireKind(yaml.MappingNode, "lines of key: value here") {
		return
	}
	validNames := indexFieldsByKey(target.Type())
	for _, field := range p.listFields() {
		if index, ok := validNames[field.name]; ok {
			field.value.decode(target.FieldByIndex(index))
		} else if !strings.HasPrefix(field.name, ignoredPrefix) {
			field.value.Errorf("unknown key %q; %s", field.name, SuggestName(field.name, slices.Collect(maps.Keys(validNames))))
		}
	}
}

func (p Node) decodeMap(target reflect.Value) {
	if !p.requireKind(yaml.MappingNode, "lines of name: value here") {
		return
	}
	target.Set(reflect.MakeMap(target.Type()))
	for _, field := range p.listFields() {
		element := reflect.New(target.Type().Elem()).Elem()
		field.value.decode(element)
		target.SetMapIndex(reflect.ValueOf(field.name).Convert(target.Type().Key()), element)
	}
}

func (p Node) decodeList(target reflect.Value) {
	if !p.requireKind(yaml.SequenceNode, "a list here, such as [a, b] or lines that start with a dash") {
		return
	}
	target.Set(reflect.MakeSlice(target.Type(), len(p.node.Content), len(p.node.Content)))
	for i := range p.node.Content {
		p.Index(i).decode(target.Index(i))
	}
}

func (p Node) toJSON() any {
	switch {
	case p.node.Kind == yaml.MappingNode:
		var object map[string]any
		p.Decode(&object)
		return object
	case p.node.Kind == yaml.SequenceNode:
		var array []any
		p.Decode(&array)
		return array
	case p.node.Tag == "!!bool":
		return strings.EqualFold(p.node.Value, "true")
	case p.node.Tag == "!!int" || p.node.Tag == "!!float":
		number, err := money.Parse(p.node.Value)
		if err != nil {
			p.Errorf("%s could be a number or text; write plain digits, or put it in quotes", p.node.Value)
		}
		return number.Number()
	default:
		return p.node.Value
	}
}

type typeMismatchError string

func (e typeMismatchError) Error() string { return "not " + string(e) }

func setScalar(target reflect.Value, text string) error {
	switch target.Kind() {
	case reflect.Bool:
		switch strings.ToLower(strings.TrimSpace(text)) {
		case "true", "yes", "y", "on":
			target.SetBool(true)
		case "false", "no", "n", "off":
			target.SetBool(false)
		default:
			return typeMismatchError("true or false")
		}
	case reflect.Int:
		value, err := strconv.ParseInt(text, 10, 32)
		if err != nil || value <= 0 {
			return typeMismatchError("a whole number above zero, without separators")
		}
		target.SetInt(value)
	case reflect.Float64:
		value, err := strconv.ParseFloat(text, 64)
		if err != nil || !(value > 0 && value < 1e12) {
			return typeMismatchError("a number above zero")
		}
		target.SetFloat(value)
	case reflect.Int64:
		value, err := ParseDuration(text)
		if err != nil {
			return err
		}
		target.SetInt(int64(value))
	case reflect.String:
		target.SetString(text)
	default:
		panic(fmt.Sprintf("source: cannot decode into %s", target.Type()))
	}
	return nil
}

var durationUnitPattern = regexp.MustCompile(` *([a-z]+) *`)

// ParseDuration reads a positive duration such as 30s, 24h or 90d.
func ParseDuration(text string) (time.Duration, error) {
	text = durationUnitPattern.ReplaceAllString(strings.ToLower(strings.TrimSpace(text)), "$1")
	if days, ok := strings.CutSuffix(text, "d"); ok {
		if count, err := strconv.ParseUint(days, 10, 16); err == nil {
			text = strconv.FormatUint(count*24, 10) + "h"
		}
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration <= 0 {
		return 0, typeMismatchError("a duration such as 30s, 15m, 24h or 90d")
	}
	return duration, nil
}
