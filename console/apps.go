package console

import (
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/config"
)

type appView struct {
	*adapters.App
	Installed bool
}

func (v *pageRequest) showApps() error {
	access, err := v.ledger.GetOrgSettings(v.org.ID)
	if err != nil {
		return err
	}
	var apps []appView
	for _, name := range config.SortedKeys(v.org.Apps) {
		apps = append(apps, appView{v.org.Apps[name], slices.Contains(strings.Fields(access.Apps), name)})
	}
	return v.renderPage(view{Name: "apps", Title: "Apps", Data: apps})
}

func (v *pageRequest) setApp() error {
	app := v.org.Apps[v.r.PathValue("app")]
	if app == nil {
		return errNotFound
	}
	if err := v.ledger.SetApp(v.session.ID, v.org.ID, app.Name, v.getFormValue("install") != ""); err != nil {
		return err
	}
	return v.redirectAfterSave("apps")
}
