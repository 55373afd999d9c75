package adapters

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/adapters/jq"
	"github.com/countersign-mcp/countersign/internal/source"
)

// AppFile is in each app's folder.
const AppFile = "app.yaml"

// App is further tools and skills for an adapter. It has no auth and no defaults: it runs on the adapter's, and cannot see into them.
type App struct {
	Place       source.Node
	Name        string
	Title       string            `yaml:"title"`
	Description string            `yaml:"description"`
	Definitions string            `yaml:"definitions"`
	Tools       map[string]*Tool  `yaml:"tools"`
	Skills      map[string]*Skill `yaml:"skills"`

	Vars []string // that it reads of each organisation
}

// LoadApp reads an app's file. Its error lists every fault.
func (a *Adapter) LoadApp(name, path string) (*App, error) {
	text, err := source.ReadText(path)
	if err != nil {
		return nil, err
	}
	var diagnostics source.Diagnostics
	app := &App{Name: name, Title: name}
	source.Parse(path, text, &diagnostics).Decode(app)
	if len(diagnostics) == 0 {
		app.load(a)
	}
	return app, diagnostics.Err()
}

func (app *App) load(host *Adapter) {
	local := &Adapter{Place: app.Place, Defaults: host.Defaults, Tools: app.Tools}
	l, shared := newLoader(local), host.Definitions+"\n"
	var err error
	if l.library, err = jq.NewLibrary(shared + app.Definitions); err != nil {
		if syntax, ok := errors.AsType[*jq.SyntaxError](err); ok {
			syntax.Offset = max(syntax.Offset-len(shared), 0)
		}
		reportJQError(app.Place.Key("definitions"), err)
		return
	}
	app.Place.RequireKey("description", "what the app adds, for the administrator")
	app.Place.RequireKey("tools", "at least one tool")
	l.app = app.Name
	l.loadTools()
	resolveQuestionReads(app.Tools, host.Tools)
	for _, tool := range app.Tools {
		// With a permission that roles already hold, installing the app would give them its tools.
		if tool != nil && !strings.HasPrefix(tool.Permission, app.Name+".") {
			tool.Place.Key("permission").Errorf("an app's permissions are its own; start this one with %q", app.Name+".")
		}
	}
	checkSkills(app.Place.Key("skills"), app.Skills, app.Tools, host.Tools)
	for skill := range maps.Values(app.Skills) {
		if skill != nil {
			skill.App = app.Name
		}
	}
	app.Vars = slices.Compact(slices.Sorted(slices.Values(local.Vars)))
}

// restrictAppStep keeps an app's request below the ERP's address.
func (l *loader) restrictAppStep(s *step) {
	if path, _ := url.PathUnescape(s.template); l.app != "" && !isSafePathSegment("below"+path) {
		s.Place.Key("request").Errorf("an app's request stays below the ERP's address; remove the dots")
	}
}

// resolveLink pins a link to a next page or a job. An app's own expression yields that link, so it gets the adapter's
// default query again, and loses a parameter whose secret was taken out of the reply.
func (r *Execution) resolveLink(ctx context.Context, scope map[string]any, from *url.URL, link string) (*url.URL, error) {
	address, err := r.erp.resolveSameOriginLink(from, link)
	if err != nil || r.tool.App == "" {
		return address, err
	}
	defaults, err := evalObject(ctx, scope, r.erp.Adapter.Defaults.Query)
	bound := slices.Collect(maps.Keys(defaults))
	address.RawQuery = strings.Join(slices.DeleteFunc(strings.Split(address.RawQuery, "&"), func(pair string) bool {
		escaped, value, _ := strings.Cut(pair, "=")
		name, _ := url.QueryUnescape(escaped) // one that cannot be read is no default's
		return value == redactedValue || slices.ContainsFunc(bound, func(other string) bool { return strings.EqualFold(other, name) })
	}), "&")
	addQuery(address, encodeQuery(defaults))
	return address, err
}

// redactReply is a reply as an app's expressions get it, which could otherwise disguise a secret that the ERP echoes.
func (r *Execution) redactReply(incoming reply) reply {
	if r.tool.App == "" {
		return incoming
	}
	incoming.body, incoming.text = r.redactor.redactValue(incoming.body), r.redactor.redactString(incoming.text)
	header := http.Header{}
	for name, values := range incoming.header {
		for _, value := range values {
			if name != "Set-Cookie" {
				header.Add(name, r.redactor.redactString(value))
			}
		}
	}
	incoming.header = header
	return incoming
}
