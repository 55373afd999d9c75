package console

import (
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/ledger"
)

const connectionsPerPage = 25

type erpLink struct {
	ERP    string
	Linked bool
}

func (v *pageRequest) showAccount() (err error) {
	data := struct {
		Older       string
		Places      []orgContext
		Links       []erpLink
		Connections []ledger.Connection
		Now         time.Time
	}{Now: time.Now()}
	if data.Places, err = v.listOrgContexts(); err != nil {
		return err
	}
	for _, orgCtx := range data.Places {
		if orgCtx.PersonalLogins && !slices.ContainsFunc(data.Links, func(link erpLink) bool { return link.ERP == orgCtx.ERPName }) {
			secrets, err := v.identity.GetERPLogin(v.session.ID, orgCtx.ERPName)
			if err != nil {
				return err
			}
			data.Links = append(data.Links, erpLink{orgCtx.ERPName, secrets != nil})
		}
	}
	if data.Connections, _, err = v.ledger.ListConnections(v.session.ID, v.r.Form.Get("before"), connectionsPerPage+1); err != nil {
		return err
	}
	if len(data.Connections) > connectionsPerPage {
		data.Connections, data.Older = data.Connections[:connectionsPerPage], data.Connections[connectionsPerPage-1].ID
	}
	return v.renderPage(view{Name: "account", Title: "Your account", Data: data})
}

func (v *pageRequest) showConnect() error {
	settings := v.snapshot.Config
	return v.renderPage(view{Name: "connect", Title: "Connect an agent", Data: struct {
		Endpoint        string
		SignsIn, Public bool
	}{v.identity.Resource(), settings.OAuth.Enabled || settings.SignIn.Provider != nil, v.isSecure()}})
}

func (v *pageRequest) revokeConnection() error {
	if _, err := v.ledger.RevokeConnection(v.session.ID, v.session.ID, v.r.PathValue("id")); err != nil {
		return err
	}
	return v.redirect("/")
}

// listOrgContextsForERP is the person's organisations in the ERP that the path names, if that takes people's own logins.
func (v *pageRequest) listOrgContextsForERP() ([]orgContext, error) {
	orgContexts, err := v.listOrgContexts()
	orgContexts = slices.DeleteFunc(orgContexts, func(orgCtx orgContext) bool {
		return orgCtx.ERPName != v.r.PathValue("erp") || !orgCtx.PersonalLogins || !orgCtx.Use.Allowed
	})
	if err == nil && len(orgContexts) == 0 {
		err = errNotFound
	}
	return orgContexts, err
}

func (v *pageRequest) showERPLogin() error { return v.renderERPLoginPage(nil) }

func (v *pageRequest) renderERPLoginPage(formErr error) error {
	orgContexts, err := v.listOrgContextsForERP()
	if err != nil {
		return err
	}
	secrets, err := v.identity.GetERPLogin(v.session.ID, orgContexts[0].ERPName)
	if err != nil {
		return err
	}
	return v.renderPage(view{Name: "erplogin", Title: "Your login for " + orgContexts[0].ERPName, Narrow: true, Problem: formErr, Data: struct {
		Linked bool
		Fields []adapters.PersonalField
	}{secrets != nil, orgContexts[0].ERP.Adapter.Personal().Fields}})
}

func (v *pageRequest) linkERPLogin() error {
	if v.getFormValue("unlink") != "" {
		if _, exists := v.snapshot.Config.ERPs[v.r.PathValue("erp")]; !exists {
			return errNotFound
		}
		if err := v.ledger.SetERPLogin(v.session.Person, v.r.PathValue("erp"), nil); err != nil {
			return err
		}
		return v.redirect("/")
	}
	orgContexts, err := v.listOrgContextsForERP()
	if err != nil {
		return err
	}
	orgCtx, login := orgContexts[0], &adapters.Login{Person: v.session.ID, Secrets: map[string]string{}}
	for _, field := range orgCtx.ERP.Adapter.Personal().Fields {
		login.Secrets[field.Secret] = v.getFormValue("secret." + field.Secret)
		if login.Secrets[field.Secret] == "" {
			return v.renderERPLoginPage(identity.UserError("Fill in every field."))
		}
	}
	tryLogin := func() bool { return orgCtx.ERP.TryLogin(v.r.Context(), orgCtx.Org.Org, login) }
	if err := v.identity.LinkERPLogin(v.session.Person, orgCtx.ERPName, login.Secrets, tryLogin); err != nil {
		return v.renderERPLoginPage(err)
	}
	return v.redirect(v.r.URL.RequestURI())
}
