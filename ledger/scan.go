package ledger

import (
	"database/sql"
	"fmt"
	"reflect"
)

// assign scans a row whose values are nil, bool, int64, string or []byte.
func assign[Value any](values []Value, dest []any) error {
	for i := range values {
		if err := assignOne(values[i], dest[i]); err != nil {
			return fmt.Errorf("column %d: %w", i+1, err)
		}
	}
	return nil
}

func assignOne(value, dest any) error {
	number, isNumber := value.(int64)
	switch dest := dest.(type) {
	case sql.Scanner:
		return dest.Scan(value)
	case *bool:
		*dest = number != 0 || value == true // SQLite keeps it as a number
		return nil
	case *int64:
		*dest = number
		if isNumber {
			return nil
		}
	case *string:
		if text, isText := value.(string); isText {
			*dest = text
			return nil
		}
	}
	switch target, source := reflect.ValueOf(dest).Elem(), reflect.ValueOf(value); {
	case value == nil:
		target.SetZero()
	case source.CanConvert(target.Type()) && (!isNumber || target.Kind() != reflect.String):
		target.Set(source.Convert(target.Type()))
	default:
		return fmt.Errorf("a %T is not a %s", value, target.Type())
	}
	return nil
}
