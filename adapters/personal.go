package adapters

import (
	"context"
	"maps"
	"slices"

	"github.com/countersign-mcp/countersign/internal/source"
)

// PersonalAuth is an adapter's request for each person's own login, in place of the shared account.
type PersonalAuth struct {
	Place    source.Node
	Optional bool            `yaml:"optional"` // the configuration chooses
	Fields   []PersonalField `yaml:"fields"`
}

// PersonalField is a secret that a person gives on a page.
type PersonalField struct {
	Place   source.Node
	Secret  string `yaml:"secret"`
	Label   string `yaml:"label"`
	Visible bool   `yaml:"visible"` // while it is typed
}

// Login is one person's values for the personal fields.
type Login struct {
	Person  string
	Secrets map[string]string
}

// Personal is nil if the adapter knows only a shared account.
func (a *Adapter) Personal() *PersonalAuth { return a.Auth.Personal }

// ProvidesSecret reports whether people give this secret themselves.
func (p *PersonalAuth) ProvidesSecret(secret string) bool {
	return p != nil && slices.ContainsFunc(p.Fields, func(field PersonalField) bool { return field.Secret == secret })
}

func (l *loader) loadPersonalAuth(p *PersonalAuth) {
	if p == nil {
		return
	}
	p.Place.RequireKey("fields", "the secrets that each person gives, such as [{secret: token, label: API token}]")
	for _, field := range p.Fields {
		field.Place.RequireKey("label", "what the page calls it")
		field.Place.Key("secret").RequireOneOf("secret", field.Secret, l.adapter.Secrets)
	}
}

// getSecrets never lets a shared value stand in for one that the person has not given.
func (e *ERP) getSecrets(login *Login) map[string]any {
	if login == nil {
		return e.secrets
	}
	local := maps.Clone(e.secrets)
	for _, field := range e.Adapter.Personal().Fields {
		local[field.Secret] = login.Secrets[field.Secret]
	}
	return local
}

// TryLogin signs in as a person, where the adapter has a login step, and reports whether the ERP accepted.
// The person has just entered login, so it is sent even if it was rejected before.
func (e *ERP) TryLogin(ctx context.Context, org Org, login *Login) bool {
	if e.ClearLoginRejection(ctx, org, login) != nil {
		return false
	}
	run := e.NewExecution(&Tool{}, Call{Org: org, Login: login})
	_, failure := run.getCredentials(ctx)
	return failure == nil
}
