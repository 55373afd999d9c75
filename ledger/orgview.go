package ledger

import (
	"errors"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/audit"
)

// OrgCheckedKey names the detail that says that a record's arguments belong to the organisation that it is filed under.
// A record from before this detail was introduced is filed under its connection's active organisation instead.
const OrgCheckedKey = "org_checked"

// crossOrgTools are the built-in tools whose records without OrgCheckedKey may hold data of any organisation of the connection.
var crossOrgTools = []string{
	"execute", "call_tool", "read_more", "search_tools", "list_skills", "list_orgs", "list_connections", "revoke_connection", "list_events",
}

// RestrictToOrg returns entry as the administrators of its organisation may read it: without its details if they may belong to another.
func (l *Ledger) RestrictToOrg(entry audit.Entry) (audit.Entry, error) {
	record, err := entry.Record()
	if err != nil || entry.Details == nil || record.Kind != audit.Call && record.Kind != audit.Intent {
		return entry, err
	}
	var details struct {
		Connection string `json:"connection"`
		Verdict    string `json:"verdict"`
		Judged     string `json:"judged"`
		OrgChecked bool   `json:"org_checked"`
	}
	if err := json.Unmarshal(entry.Details, &details); err != nil {
		return entry, err
	}
	wasRefusedEarly := record.Outcome == "refused" && details.Judged == ""
	isKey := details.Connection == record.Caller
	if details.OrgChecked || isKey || !wasRefusedEarly && !slices.Contains(crossOrgTools, record.Tool) {
		return entry, nil
	}
	connection, err := l.GetConnection(details.Connection)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return entry, err
	}
	// On a connection to one organisation, only a call that never reached the gate can have named another.
	if err != nil || connection.AllOrgs || wasRefusedEarly && details.Verdict == "" {
		entry.Details = nil
	}
	return entry, nil
}
