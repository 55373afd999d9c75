package jq

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/itchyny/gojq"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

var (
	isoDate   = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?:[T ].*)?$`)
	odataDate = regexp.MustCompile(`^/Date\((-?\d+)(?:[-+]\d{4})?\)/$`)
)

func newValueFunctions() []gojq.CompilerOption {
	return []gojq.CompilerOption{
		newFunction("decimal", 0, func(input any, _ []any) (any, error) {
			number, err := toDecimal(input)
			return number.Number(), err
		}),
		newFunction("fixed", 1, formatFixed),
		newFunction("translate", 1, translateValue),
		newFunction("compact", 0, func(input any, _ []any) (any, error) { return compactValue(input), nil }),
		newFunction("quote_numbers", 1, quoteNumbers),
		newFunction("odata_records", 0, func(input any, _ []any) (any, error) { return normalizeODataRecords(input), nil }),
		newTimeFunction("timestamp", func(t time.Time) any { return t.Format(time.RFC3339Nano) }),
		newTimeFunction("timestamp_odata", func(t time.Time) any { return fmt.Sprintf("/Date(%d)/", t.UnixMilli()) }),
		newDateFunction("date", func(d time.Time) any { return d.Format(time.DateOnly) }),
		newDateFunction("date_epoch", func(d time.Time) any { return int(d.Unix()) }),
		newDateFunction("date_odata", func(d time.Time) any { return fmt.Sprintf("/Date(%d)/", d.UnixMilli()) }),
		newDateFunction("date_parts", func(d time.Time) any {
			return map[string]any{"year": d.Year(), "month": int(d.Month()), "day": d.Day()}
		}),
	}
}

func formatFixed(input any, args []any) (any, error) {
	decimalPlaces, err := strconv.ParseUint(jsonvalue.Text(args[0]), 10, 5)
	if err != nil {
		return nil, errors.New("fixed takes from 0 to 31 places")
	}
	number, err := toDecimal(input)
	return number.Round(uint8(decimalPlaces)).String(), err
}

func translateValue(input any, args []any) (any, error) {
	table, _ := args[0].(map[string]any)
	value, ok := table[jsonvalue.Text(input)]
	if !ok {
		return nil, errors.New("translate has no entry for the value")
	}
	return value, nil
}

func compactValue(value any) any {
	switch value := value.(type) {
	case []any:
		retained := make([]any, len(value))
		for i, element := range value {
			retained[i] = compactValue(element)
		}
		return retained
	case map[string]any:
		retained := make(map[string]any, len(value))
		for key, field := range value {
			if field != nil {
				retained[key] = compactValue(field)
			}
		}
		return retained
	default:
		return value
	}
}

func newDateFunction(name string, write func(time.Time) any) gojq.CompilerOption {
	return newFunction(name, 0, func(input any, _ []any) (any, error) {
		if input == nil {
			return nil, nil
		}
		date, err := toDate(input)
		if err != nil {
			return nil, errors.New(name + " cannot read this as a date")
		}
		return write(date), nil
	})
}

func newTimeFunction(name string, write func(time.Time) any) gojq.CompilerOption {
	return newFunction(name, 0, func(input any, _ []any) (any, error) {
		if input == nil {
			return nil, nil
		}
		timestamp, err := toTime(jsonvalue.Text(input))
		if err != nil {
			return nil, errors.New(name + " cannot read this as a time")
		}
		return write(timestamp.UTC()), nil
	})
}

// toTime takes a time without a zone as UTC.
func toTime(text string) (time.Time, error) {
	if match := odataDate.FindStringSubmatch(text); match != nil {
		milliseconds, err := strconv.ParseInt(match[1], 10, 64)
		return time.UnixMilli(milliseconds), err
	}
	if timestamp, err := time.Parse(time.RFC3339, strings.ToUpper(text)); err == nil {
		return timestamp, nil
	}
	return time.Parse("2006-01-02T15:04:05", text)
}

// toDate reads a date in any of the ERPs' spellings, as midnight UTC.
func toDate(value any) (time.Time, error) {
	text := jsonvalue.Text(value)
	if parts, ok := value.(map[string]any); ok {
		return time.Parse("2006-1-2", jsonvalue.Text(parts["year"])+"-"+jsonvalue.Text(parts["month"])+"-"+jsonvalue.Text(parts["day"]))
	}
	if match := isoDate.FindStringSubmatch(text); match != nil {
		return time.Parse(time.DateOnly, match[1])
	}
	if match := odataDate.FindStringSubmatch(text); match != nil {
		milliseconds, err := strconv.ParseInt(match[1], 10, 64)
		return truncateToDay(time.UnixMilli(milliseconds), err)
	}
	seconds, err := strconv.ParseInt(text, 10, 64)
	return truncateToDay(time.Unix(seconds, 0), err)
}

// truncateToDay refuses a year that shows the count to be in another unit.
func truncateToDay(timestamp time.Time, err error) (time.Time, error) {
	if year := timestamp.UTC().Year(); year < 1 || year > 9999 {
		err = errors.New("the year is out of range")
	}
	return timestamp.UTC().Truncate(24 * time.Hour), err
}
