package console

import (
	"strconv"

	"github.com/countersign-mcp/countersign/ledger"
)

type toggle struct {
	Name, Title, Meaning string
	On                   bool
}

func (v *pageRequest) showOrgSettings() error {
	access, err := v.ledger.GetOrgSettings(v.org.ID)
	if err != nil {
		return err
	}
	return v.renderPage(view{Name: "switches", Title: "Switches", Data: struct {
		ledger.Access
		Defaults, Blocks []toggle
	}{access, []toggle{
		{"default-access", "Agents may work here", "For every key, and every member without a setting of their own. Roles still decide which tools.", access.DefaultAccess},
		{"default-send", "People's agents may send", "Tools that reach someone outside the company. The person confirms each one, and a key never sends.", access.DefaultSend},
		{"events", "People's agents may follow events", "Approvals decided, writes reconciled, budgets near their limit and changes of access, as far as each may see them.", access.Events},
	}, []toggle{
		{"blocked", "Block all agents", "Refuses every call, whatever was granted. This console stays open.", access.Blocked},
		{"send-blocked", "Block all sending", "Refuses every tool that sends, whatever was granted.", access.SendBlocked},
	}}})
}

// saveOrgSettings sets only those that the person moved, so that an old page cannot lift a block that came since.
func (v *pageRequest) saveOrgSettings() error {
	getChangedValue := func(name string) *bool {
		isEnabled := v.getFormValue(name) != ""
		if previous, err := strconv.ParseBool(v.getFormValue("was-" + name)); err != nil || previous == isEnabled {
			return nil
		}
		return &isEnabled
	}
	change := ledger.AccessChange{DefaultAccess: getChangedValue("default-access"), DefaultSend: getChangedValue("default-send"), Blocked: getChangedValue("blocked"), SendBlocked: getChangedValue("send-blocked"), Events: getChangedValue("events")}
	if change != (ledger.AccessChange{}) {
		if _, err := v.ledger.SetOrgSettings(v.session.ID, v.org.ID, change); err != nil {
			return err
		}
	}
	return v.redirectAfterSave("switches")
}
