package console

import (
	"slices"

	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/policies"
	"github.com/countersign-mcp/countersign/snapshot"
)

// allOrgs is not a possible id of an organisation.
const allOrgs = "*"

var scopeLabels = map[string][2]string{
	"erp.read":  {"Read records", "Search and open what your roles let you see."},
	"erp.write": {"Change records", "Create and change what your roles allow, such as invoices and payments."},
	"erp.send":  {"Send to others", "Reach people outside the company. You confirm each one."},
}

// orgContext is the signed-in person in one organisation.
type orgContext struct {
	*snapshot.Org
	*policies.Subject
}

// listOrgContexts is read afresh for each page, so a change of rights holds from the next one.
func (v *pageRequest) listOrgContexts() ([]orgContext, error) {
	callers, err := identity.AsCaller(v.session.Person).ListMemberships(v.ledger, v.snapshot.Config)
	orgContexts := make([]orgContext, len(callers))
	for i := 0; i < len(callers) && err == nil; i++ {
		orgContexts[i].Org = v.snapshot.Orgs[callers[i].Org]
		orgContexts[i].Subject, err = v.snapshot.Policy.NewSubject(callers[i])
	}
	return orgContexts, err
}

func (v *pageRequest) showConsent() error { return v.renderConsentPage(nil) }

func (v *pageRequest) renderConsentPage(formErr error) error {
	consent, err := v.identity.OpenConsent(v.r.Form.Get("request"))
	if err != nil {
		return err
	}
	orgContexts, err := v.listOrgContexts()
	if err != nil {
		return err
	}
	type scope struct {
		Name, Title, Meaning string
		Ticked               bool
	}
	data := struct {
		identity.Consent
		Request, Host, Chosen string
		Local                 bool
		Open, Shut            []orgContext
		Choices               []scope
	}{Consent: consent, Request: v.r.Form.Get("request")}
	data.Host, data.Local = consent.Destination()
	for _, orgCtx := range orgContexts {
		if orgCtx.Use.Allowed {
			data.Open = append(data.Open, orgCtx)
		} else {
			data.Shut = append(data.Shut, orgCtx)
		}
	}
	// A form that comes back keeps the person's choices, so that a second click allows no more than the first.
	isSubmitted := v.r.PostForm.Has("answer")
	if isSubmitted {
		data.Chosen = v.getFormValue("org")
	} else if data.Open != nil {
		data.Chosen = data.Open[0].ID
	}
	for _, name := range consent.Scopes {
		data.Choices = append(data.Choices, scope{name, scopeLabels[name][0], scopeLabels[name][1], !isSubmitted || slices.Contains(v.r.PostForm["scope"], name)})
	}
	return v.renderPage(view{Name: "consent", Title: "Connect a program", Narrow: true, Problem: formErr, Data: data})
}

func (v *pageRequest) submitConsent() error {
	consent, err := v.identity.OpenConsent(v.getFormValue("request"))
	if err != nil {
		return err
	}
	if v.getFormValue("answer") != "allow" {
		return v.redirect(v.identity.Decline(consent))
	}
	orgContexts, err := v.listOrgContexts()
	if err != nil {
		return err
	}
	org := v.getFormValue("org")
	if !slices.ContainsFunc(orgContexts, func(orgCtx orgContext) bool { return orgCtx.Use.Allowed && (org == allOrgs || org == orgCtx.ID) }) {
		return v.renderConsentPage(identity.UserError("Choose an organisation that you have access to."))
	}
	if org == allOrgs {
		org = ""
	}
	address, err := v.identity.Grant(consent, v.session.Person, org, v.r.PostForm["scope"])
	if err != nil {
		return v.renderConsentPage(err)
	}
	return v.redirect(address)
}
