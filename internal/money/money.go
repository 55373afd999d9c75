// Package money does exact decimal arithmetic. No value here is ever a float.
package money

import (
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"github.com/cockroachdb/apd/v3"
)

// MaxDigits is the most digits that an argument, a fact or a limit may have when written out.
const MaxDigits = 38

// workingDigits leaves room for products and quotients of values of MaxDigits.
const workingDigits = 200

var (
	// ErrSyntax reports text that is not a JSON number.
	ErrSyntax = errors.New(`not a decimal; write digits with a point and no separators, such as "1234.50"`)
	// ErrTooLong reports a value beyond the limit on digits.
	ErrTooLong = fmt.Errorf("more than %d digits", MaxDigits)

	errDivision = errors.New("division by zero")
	syntax      = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?$`)
)

// Decimal is an immutable exact number that remembers its places. The zero value is 0.
type Decimal struct{ value apd.Decimal }

// Parse reads a JSON number of up to MaxDigits digits.
func Parse(text string) (Decimal, error) { return parse(text, MaxDigits) }

// ParseComputed reads a result of earlier arithmetic, which may be longer than Parse allows.
func ParseComputed(text string) (Decimal, error) { return parse(text, workingDigits) }

func parse(text string, maxDigits int) (Decimal, error) {
	var d Decimal
	if len(text) > 2*workingDigits {
		return d, ErrTooLong
	}
	if !syntax.MatchString(text) {
		return d, ErrSyntax
	}
	if _, _, err := d.value.SetString(text); err != nil {
		return Decimal{}, ErrTooLong
	}
	exponent := int64(d.value.Exponent)
	if max(d.value.NumDigits()+max(exponent, 0), -exponent) > int64(maxDigits) {
		return Decimal{}, ErrTooLong
	}
	return d, nil
}

// FromInt converts a whole number.
func FromInt(n int64) Decimal { return Decimal{*apd.New(n, 0)} }

// String writes the number out in full, with its places and without an exponent.
func (d Decimal) String() string {
	if d.value.IsZero() {
		return apd.New(0, min(d.value.Exponent, 0)).Text('f')
	}
	return d.value.Text('f')
}

// Number is the value as JSON.
func (d Decimal) Number() json.Number { return json.Number(d.String()) }

// Reduced drops trailing zeros, so that equal values have one spelling.
func (d Decimal) Reduced() (reduced Decimal) {
	reduced.value.Reduce(&d.value)
	return reduced
}

// IsInteger reports whether the fraction is zero.
func (d Decimal) IsInteger() bool { return d.Reduced().value.Exponent >= 0 }

// Sign is -1, 0 or 1.
func (d Decimal) Sign() int { return d.value.Sign() }

// Cmp is -1, 0 or 1 as d is below, equal to or above other.
func (d Decimal) Cmp(other Decimal) int { return d.value.Cmp(&other.value) }

// Add is exact.
func (d Decimal) Add(other Decimal) Decimal { return applyExact(apd.BaseContext.Add, d, other) }

// Sub is exact.
func (d Decimal) Sub(other Decimal) Decimal { return applyExact(apd.BaseContext.Sub, d, other) }

// Mul is exact.
func (d Decimal) Mul(other Decimal) Decimal { return applyExact(apd.BaseContext.Mul, d, other) }

func applyExact(operation func(z, x, y *apd.Decimal) (apd.Condition, error), x, y Decimal) (z Decimal) {
	// The base context never rounds, and parsed exponents are far inside its range.
	_, _ = operation(&z.value, &x.value, &y.value)
	return z
}

// Quo divides, to MaxDigits significant digits.
func (d Decimal) Quo(other Decimal) (quotient Decimal, err error) {
	if other.Sign() == 0 {
		return quotient, errDivision
	}
	_, err = apd.BaseContext.WithPrecision(MaxDigits).Quo(&quotient.value, &d.value, &other.value)
	return quotient.Reduced(), err
}

// Rem returns the remainder of the integer division of d by other.
func (d Decimal) Rem(other Decimal) (remainder Decimal, err error) {
	if other.Sign() == 0 {
		return remainder, errDivision
	}
	_, err = apd.BaseContext.WithPrecision(2*workingDigits).Rem(&remainder.value, &d.value, &other.value)
	return remainder, err
}

// Abs returns the absolute value of d.
func (d Decimal) Abs() (absolute Decimal) {
	absolute.value.Abs(&d.value)
	return absolute
}

// Round keeps exactly the given places, rounding halves away from zero.
func (d Decimal) Round(places uint8) Decimal {
	half := Decimal{*apd.New(5*int64(d.Sign()), -int32(places)-1)}
	return d.Add(half).truncate(places)
}

// Floor is the nearest whole number that is not above d.
func (d Decimal) Floor() Decimal { return d.roundToInteger(-1) }

// Ceil is the nearest whole number that is not below d.
func (d Decimal) Ceil() Decimal { return d.roundToInteger(1) }

func (d Decimal) roundToInteger(direction int) Decimal {
	if d.Sign() == direction && !d.IsInteger() {
		return d.truncate(0).Add(FromInt(int64(direction)))
	}
	return d.truncate(0)
}

func (d Decimal) truncate(places uint8) (truncated Decimal) {
	context := apd.BaseContext.WithPrecision(4 * workingDigits)
	context.Rounding = apd.RoundDown
	// The precision holds every parsed value at any number of places.
	_, _ = context.Quantize(&truncated.value, &d.value, -int32(places))
	return truncated
}

// MarshalText makes a Decimal a JSON string, which no client rounds.
func (d Decimal) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText is Parse.
func (d *Decimal) UnmarshalText(text []byte) (err error) {
	*d, err = Parse(string(text))
	return err
}

// Value stores a Decimal as text.
func (d Decimal) Value() (driver.Value, error) { return d.String(), nil }

// Scan reads what Value stored.
func (d *Decimal) Scan(stored any) (err error) {
	switch stored.(type) {
	case string, []byte:
		*d, err = ParseComputed(fmt.Sprintf("%s", stored))
	case int64:
		*d, err = ParseComputed(fmt.Sprint(stored))
	default:
		err = fmt.Errorf("a decimal cannot be read from a %T", stored)
	}
	return err
}
