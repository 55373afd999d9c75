package budget

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

var start = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

func TestParseWindow(t *testing.T) {
	for text, rolling := range map[string]bool{"day": false, "Month": false, "YEAR": false, "24h": true, "7d": true, "1h30m": true} {
		var window, again Window
		testenv.RequireNoError(t, window.UnmarshalText([]byte(text)))
		stored, _ := window.MarshalText()
		testenv.RequireNoError(t, again.UnmarshalText(stored))
		if window.Rolling() != rolling || again != window {
			t.Errorf("%q is read as %#v, and back as %#v", text, window, again)
		}
	}
	for _, text := range []string{"", "week", "0s", "-1h", "24", "99999999d"} {
		if window, err := ParseWindow(text); err == nil {
			t.Errorf("%q is read as %#v", text, window)
		}
	}
}

func TestChargeCountsUntilItsExpiry(t *testing.T) {
	for _, per := range []string{"day", "month", "year", "90m"} {
		window, err := ParseWindow(per)
		testenv.RequireNoError(t, err)
		expiry := window.Expiry(start)
		if window.Start(expiry.Add(-1)).After(start) || !window.Start(expiry).After(start) {
			t.Errorf("in a window of %s, a charge does not stop counting at %s", per, expiry)
		}
	}
}

// These zones change their clocks at midnight, by half an hour, or by a whole day.
func TestCalendarWindowsStartAndEndWhereTheLocalDateChanges(t *testing.T) {
	for _, name := range []string{
		"UTC", "Europe/Madrid", "America/Havana", "America/Santiago", "America/Asuncion", "America/Sao_Paulo", "America/Nuuk",
		"Asia/Beirut", "Asia/Amman", "Africa/Cairo", "Atlantic/Azores", "Australia/Lord_Howe", "Asia/Kathmandu", "Pacific/Apia",
	} {
		zone, err := time.LoadLocation(name)
		testenv.RequireNoError(t, err)
		for per, layout := range map[string]string{"day": "2006-01-02", "month": "2006-01", "year": "2006"} {
			window := Window{name: per}
			period := func(timestamp time.Time) string { return timestamp.In(zone).Format(layout) }
			for now := time.Date(2011, time.January, 1, 0, 30, 0, 0, zone); now.Year() < 2032; now = now.Add(19 * time.Hour) {
				first, next, current := window.Start(now), window.Expiry(now), period(now)
				if period(first) != current || period(first.Add(-1)) == current || period(next.Add(-1)) != current || period(next) == current {
					t.Fatalf("in %s, the %s of %s is from %s to %s", name, per, now, first, next)
				}
			}
		}
	}
}
