package policies

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/adapters"
)

// isoDay is a date in the form in which dates compare as text.
type isoDay string

func (d *isoDay) UnmarshalText(text []byte) error {
	parsed, err := time.Parse(time.DateOnly, strings.TrimSpace(string(text)))
	*d = isoDay(parsed.Format(time.DateOnly))
	if err != nil {
		return errors.New("not a date such as 2030-12-31")
	}
	return nil
}

// timeOfDay is a time of day, likewise.
type timeOfDay string

func (c *timeOfDay) UnmarshalText(text []byte) error {
	*c = timeOfDay(strings.TrimSpace(string(text)))
	if *c == "24:00" {
		return nil
	}
	parsed, err := time.Parse("15:04", string(*c))
	*c = timeOfDay(parsed.Format("15:04"))
	if err != nil {
		return errors.New("not a time of day such as 08:30")
	}
	return nil
}

type weekday string

func listWeekdays() []weekday {
	return []weekday{"Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"}
}

func (w *weekday) UnmarshalText(text []byte) error {
	for _, *w = range listWeekdays() {
		if name := strings.TrimSpace(string(text)); strings.EqualFold(name, string(*w)) || strings.EqualFold(name, string(*w)[:3]) {
			return nil
		}
	}
	return errors.New("not a day such as Monday or Mon")
}

type closedPeriods struct {
	controlScope
	Tools     []string          `yaml:"tools"`
	Through   isoDay            `yaml:"through"`
	ThroughIn map[string]isoDay `yaml:"through_in"`
}

func (c *closedPeriods) validateAgainstTools(f *controlValidator) map[string]any {
	through := f.resolveScope(c.controlScope)
	f.node.RequireKey("through", "the last day that is closed, such as 2030-12-31")
	for org := range c.ThroughIn {
		f.node.Key("through_in").Key(org).RequireOneOf("organisation", org, f.orgs)
	}
	for org := range through {
		through[org] = string(cmp.Or(c.ThroughIn[org], c.Through))
	}
	return map[string]any{"through": through, "tools": f.validateTools("tools", c.Tools, f.requireFact("date", "date"))}
}

type workingHours struct {
	controlScope
	Tools    []string  `yaml:"tools"`
	Days     []weekday `yaml:"days"`
	From     timeOfDay `yaml:"from"`
	Until    timeOfDay `yaml:"until"`
	Holidays []isoDay  `yaml:"holidays"`
}

func (c *workingHours) validateAgainstTools(f *controlValidator) map[string]any {
	if c.From >= c.Until {
		f.node.Errorf("from (%s) must be before until (%s); a day ends at 24:00", c.From, c.Until)
	}
	var working, daysOff, holidays []string
	for _, name := range listWeekdays() {
		if slices.Contains(c.Days, name) {
			working = append(working, string(name))
		} else {
			daysOff = append(daysOff, string(name))
		}
	}
	if working == nil {
		f.node.Key("days").Errorf("days is empty; list at least one, such as [Mon, Tue]")
	}
	for _, date := range c.Holidays {
		holidays = append(holidays, string(date))
	}
	return map[string]any{
		"orgs": f.resolveScope(c.controlScope), "tools": f.validateTools("tools", f.selectToolsOrDefault(c.Tools, adapters.Write, adapters.Send)),
		"days_off": toAnySlice(daysOff), "holidays": toAnySlice(holidays), "from": string(c.From), "until": string(c.Until),
		"message": fmt.Sprintf("This is only done in working hours: %s to %s in the organisation's time zone, on %s, except holidays.",
			c.From, c.Until, strings.Join(working, ", ")),
	}
}
