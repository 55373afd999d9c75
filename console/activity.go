package console

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/audit"
)

// searchTimeout keeps a page quick when few records match, also on a cold disk.
const searchTimeout = 50 * time.Millisecond

// option is one of a list to choose from.
type option struct {
	Value, Title string
	Chosen       bool
}

func buildOptions(selected string, valuesAndTitles ...string) (all []option) {
	for pair := range slices.Chunk(valuesAndTitles, 2) {
		all = append(all, option{pair[0], pair[1], pair[0] == selected})
	}
	return all
}

type activityView struct {
	Query                  url.Values
	Kinds, Tools, Outcomes []option
	Events                 []event
	Filtered               bool
	Newest, Older          string
	Reached                time.Time
}

func (v *pageRequest) showActivity() error {
	query := v.r.URL.Query()
	filter, formErr := v.parseActivityFilter(query)
	page := activityView{Query: query, Filtered: filter != audit.Filter{Org: v.org.ID}}
	page.Kinds = buildOptions(filter.Kind, "", "Everything", string(audit.Call), "Calls", string(audit.Admin), "Changes and approvals", string(audit.Settlement), "Settlements")
	page.Tools, page.Outcomes = buildOptions(filter.Tool, "", "Any"), buildOptions(filter.Outcome, "", "Any")
	for _, tool := range v.org.SortedTools {
		page.Tools = append(page.Tools, option{tool.Name, tool.Title, tool.Name == filter.Tool})
	}
	for _, outcome := range slices.Concat(audit.Outcomes(), audit.Reasons()) {
		if title, exists := outcomeLabels[outcome]; exists {
			page.Outcomes = append(page.Outcomes, option{outcome, title.Text, outcome == filter.Outcome})
		}
	}
	if formErr == nil {
		before, _ := strconv.ParseInt(query.Get("before"), 10, 64) // anything else is the newest
		found, err := v.ledger.ListActivity(v.r.Context(), filter, before, rowsPerPage, searchTimeout)
		if err != nil {
			return err
		}
		for _, record := range found.Records {
			page.Events = append(page.Events, v.buildEvent(record))
		}
		page.Reached = found.Reached
		if found.Before > 0 {
			page.Older = v.buildQueryLink("before", strconv.FormatInt(found.Before, 10))
		}
		if before > 0 {
			page.Newest = v.buildQueryLink("before", "")
		}
	}
	return v.renderPage(view{Name: "activity", Title: "Activity", Problem: formErr, Data: page})
}

func (v *pageRequest) parseActivityFilter(query url.Values) (filter audit.Filter, err error) {
	filter = audit.Filter{
		Org: v.org.ID, Kind: query.Get("kind"), Tool: query.Get("tool"), Outcome: query.Get("outcome"), Caller: strings.TrimSpace(query.Get("caller")),
	}
	if err := filter.Check(); err != nil {
		return filter, newBadRequestError(formatRejection(err))
	}
	var errFrom, errTo error
	filter.Since, errFrom = v.parseDate(query.Get("from"), 0)
	filter.Until, errTo = v.parseDate(query.Get("to"), 1)
	err = cmp.Or(errFrom, errTo)
	if err == nil && !filter.Until.IsZero() && !filter.Since.Before(filter.Until) {
		err = newBadRequestError("The first day is after the last.")
	}
	return filter, err
}

// parseDate is the start, in the organisation's zone, of a date or of one that many days later. No date is the zero time.
func (v *pageRequest) parseDate(text string, offsetDays int) (time.Time, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return time.Time{}, nil
	}
	day, err := time.ParseInLocation(time.DateOnly, text, v.org.Location)
	if err != nil || day.Year() < 1970 {
		return time.Time{}, newBadRequestError("Give a date such as 2030-01-31.")
	}
	return day.AddDate(0, 0, offsetDays), nil
}

// formatRejection is an error that was worded for the command line.
func formatRejection(err error) string {
	return "That was refused: " + escapeInvisible(strings.TrimRight(err.Error(), ".?")) + "."
}
