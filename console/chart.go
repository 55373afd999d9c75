package console

import (
	"strconv"
	"time"

	"github.com/countersign-mcp/countersign/internal/money"
	"github.com/countersign-mcp/countersign/ledger"
)

// chart is use by day. Places are percentages, so that it fits any width.
type chart struct {
	First, Last, Unit string
	Peak, Total       money.Decimal
	Bars              []bar // only the days with some use
}

type bar struct {
	Day                 string
	Used                money.Decimal
	X, Y, Width, Height float64
}

func buildChart(days []ledger.DayTotal, unit string) chart {
	c := chart{First: formatShortDate(days[0].Day), Last: formatShortDate(days[len(days)-1].Day), Unit: unit}
	for _, day := range days {
		c.Total = c.Total.Add(day.Used)
		if day.Used.Cmp(c.Peak) > 0 {
			c.Peak = day.Used
		}
	}
	slot := 100 / float64(len(days))
	for i, day := range days {
		if day.Used.Sign() > 0 {
			height := max(computePercent(day.Used, c.Peak), 1.5) // the least still shows
			c.Bars = append(c.Bars, bar{formatShortDate(day.Day), day.Used, slot * (float64(i) + 0.15), 100 - height, slot * 0.7, height})
		}
	}
	return c
}

func formatShortDate(date string) string {
	day, _ := time.Parse(time.DateOnly, date) // the ledger wrote it
	return day.Format("2 Jan")
}

// computePercent is for drawing, and stops at 100.
func computePercent(part, whole money.Decimal) float64 {
	share, err := part.Quo(whole)
	if err != nil {
		return 100
	}
	ratio, _ := strconv.ParseFloat(share.Round(4).String(), 64)
	return min(100*ratio, 100)
}

// parsePeriod is how many days the charts cover, and the links that change it.
func (v *pageRequest) parsePeriod() (days int, choices []link) {
	days = 30
	if v.r.URL.Query().Get("days") == "90" {
		days = 90
	}
	for _, choice := range []int{30, 90} {
		choices = append(choices, link{v.buildQueryLink("days", strconv.Itoa(choice)), strconv.Itoa(choice) + " days", choice == days})
	}
	return days, choices
}
