package policies

import (
	"encoding/json"
	"strings"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/money"
)

// listValueFormats is how a message might write a scalar.
func listValueFormats(value any) []string {
	switch value := jsonvalue.Scalar(value).(type) {
	case json.Number:
		return listValueFormats(string(value))
	case string:
		if defaultFields := listFastPathFormats(value); defaultFields != nil {
			return defaultFields
		}
		return listGeneralFormats(value)
	}
	return nil
}

func listGeneralFormats(text string) []string {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	if number, err := money.Parse(text); err == nil {
		return []string{text, number.Reduced().String(), number.Round(2).String()}
	}
	escaped := jsonvalue.Encode(text)
	return []string{text, strings.Join(strings.Fields(text), ""), string(escaped[1 : len(escaped)-1])}
}

// listFastPathFormats is anySpellings for a plain word or an amount in cents, and nil for the rest.
// Each charged call spells all that the ERP said, and parsing that would cost more than the rules do.
func listFastPathFormats(text string) []string {
	if text == "" || len(text) > money.MaxDigits || strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\\' }) {
		return nil
	}
	isDigits := func(part string) bool { return part != "" && strings.Trim(part, "0123456789") == "" }
	whole, fraction, hasDecimalPoint := strings.Cut(text, ".")
	if !isDigits(whole) || hasDecimalPoint && !isDigits(fraction) || len(whole) > 1 && whole[0] == '0' {
		if text[0] == '-' || isDigits(text[:1]) && strings.ContainsAny(text, "eE") {
			return nil
		}
		return []string{text}
	}
	fraction = strings.TrimRight(fraction, "0")
	if len(fraction) > 2 {
		return nil
	}
	reduced := strings.TrimSuffix(whole+"."+fraction, ".")
	return []string{text, reduced, whole + "." + fraction + "00"[len(fraction):]}
}
