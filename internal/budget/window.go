// Package budget defines the time windows over which budgets are counted.
package budget

import (
	"errors"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/internal/source"
)

// Window is the stretch of time that a budget counts: a calendar day, month or year, or a rolling duration.
type Window struct {
	name    string
	rolling time.Duration
}

// ParseWindow reads day, month, year or a duration.
func ParseWindow(text string) (Window, error) {
	name := strings.ToLower(text)
	if name == "day" || name == "month" || name == "year" {
		return Window{name: name}, nil
	}
	duration, err := source.ParseDuration(text)
	if err != nil {
		return Window{}, errors.New("not day, month, year or a duration such as 24h")
	}
	return Window{name, duration}, nil
}

func (w Window) String() string { return w.name }

// MarshalText is String.
func (w Window) MarshalText() ([]byte, error) { return []byte(w.name), nil }

// UnmarshalText is ParseWindow.
func (w *Window) UnmarshalText(text []byte) (err error) {
	*w, err = ParseWindow(string(text))
	return err
}

// Rolling reports whether charges leave the window one by one.
func (w Window) Rolling() bool { return w.rolling > 0 }

// Start is the earliest time that counts at now. The calendar is that of now's location.
func (w Window) Start(now time.Time) time.Time {
	if w.Rolling() {
		return now.Add(time.Nanosecond - w.rolling)
	}
	return w.boundary(now, 0)
}

// Expiry is when a charge made at the given time stops counting.
func (w Window) Expiry(charged time.Time) time.Time {
	if w.Rolling() {
		return charged.Add(w.rolling)
	}
	return w.boundary(charged, 1)
}

func (w Window) boundary(within time.Time, ahead int) time.Time {
	year, month, day := within.Date()
	switch w.name {
	case "day":
		day += ahead
	case "month":
		month, day = month+time.Month(ahead), 1
	default:
		year, month, day = year+ahead, time.January, 1
	}
	midnight := time.Date(year, month, day, 0, 0, 0, 0, within.Location())
	// Where the clocks change at midnight, it may not exist, or may come twice.
	start, end := midnight.ZoneBounds()
	if requested := time.Date(year, month, day, 0, 0, 0, 0, time.UTC); midnight.Format(time.DateOnly) < requested.Format(time.DateOnly) {
		return end
	}
	if before := start.Add(-time.Second); before.Format(time.DateOnly) == midnight.Format(time.DateOnly) {
		_, prior := before.Zone()
		_, later := midnight.Zone()
		return midnight.Add(-time.Duration(max(prior-later, 0)) * time.Second)
	}
	return midnight
}
