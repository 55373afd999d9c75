// Package snapshot loads all that the files say: the configuration, the adapters and the policy.
package snapshot

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/source"
	"github.com/countersign-mcp/countersign/policies"
)

// Snapshot never changes: a reload swaps in another.
type Snapshot struct {
	Config  *config.Config
	Policy  *policies.Policy
	Orgs    map[string]*Org
	BuiltIn map[string]*adapters.Tool
	Systems map[string]*System

	Certificate *tls.Certificate // the proxy's own, if it serves TLS

	// The fault of a draft stops no start or reload, since it must never change an answer.
	Shadow    *policies.Policy
	ShadowErr error

	BundleErr error // why the policy has the last good bundle, and not the one that was fetched

	BundleVersion *policies.BundleVersion // nil without a bundle

	bundle        []byte
	policySources []policySource
	toolNames     map[string]bool
}

// Org is an organisation, with its ERP.
type Org struct {
	adapters.Org
	*System
	Heading string // starts each result's text
}

// System is an ERP with its tools and the built-in ones.
type System struct {
	ERPName     string
	ERP         *adapters.ERP
	Tools       map[string]*adapters.Tool
	SortedTools []*adapters.Tool // in ListOrder
	Skills      map[string]*adapters.Skill
	Apps        map[string]*adapters.App // installed or not

	PersonalLogins, SharedLogin bool
}

// HasTool reports whether a tool is built in, or any ERP has it.
func (s *Snapshot) HasTool(tool string) bool { return s.toolNames[tool] || s.BuiltIn[tool] != nil }

// InheritState carries each ERP's traffic over from the snapshot that this one is about to replace.
// A listener that serves TLS keeps its last certificate.
func (s *Snapshot) InheritState(old *Snapshot) {
	s.Certificate = cmp.Or(s.Certificate, old.Certificate)
	for name, system := range s.Systems {
		if previous := old.Systems[name]; previous != nil {
			system.ERP.InheritState(previous.ERP)
		}
	}
}

// SetTokenStores gives each ERP, by its name, the store of its refresh tokens.
func (s *Snapshot) SetTokenStores(getStore func(erp string) adapters.TokenStore) {
	for name, system := range s.Systems {
		system.ERP.SetTokenStore(getStore(name))
	}
}

// Summary counts what was loaded.
func (s *Snapshot) Summary() string {
	c := s.Config
	return fmt.Sprintf("organisations: %d, ERPs: %d, tools: %d, roles: %d", len(c.Orgs), len(c.ERPs), len(s.toolNames), len(c.Roles))
}

// Open loads a configuration file and all that it names.
func Open(path string) (*Snapshot, error) {
	c, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	var fetched FetchResult
	if c.Bundle != nil {
		fetched = Fetch(context.Background(), c.Bundle.BundleOrigin, fetched)
	}
	return Load(c, fetched, nil)
}

// Load reads the adapters and the policy that a configuration names, with what its bundle's origin gave. Its error lists every fault.
// checkBundle, if not nil, can reject a bundle by its version.
func Load(c *config.Config, fetched FetchResult, checkBundle BundleCheck) (*Snapshot, error) {
	builtIn := maps.Clone(adapters.BuiltInTools())
	if !c.Agents.Compact {
		delete(builtIn, "call_tool")
	}
	resourcesByERP, err := loadERPResources(c)
	if err != nil {
		return nil, err
	}
	var diagnostics source.Diagnostics
	systems := map[string]*System{}
	for name, settings := range c.ERPs {
		systems[name] = connectSystem(name, resourcesByERP[name], settings, builtIn, &diagnostics)
	}
	s := &Snapshot{Config: c, Orgs: map[string]*Org{}, BuiltIn: builtIn, Systems: systems, toolNames: map[string]bool{}}
	if c.TLS.CertFile != "" {
		s.Certificate = loadKeyPair(c.Place.WithDiagnostics(&diagnostics).Key("tls"), c.TLS.CertFile, c.TLS.KeyFile)
	}
	for id, settings := range c.Orgs {
		for _, name := range resourcesByERP[settings.ERP].listVars() {
			if settings.Vars[name] == nil {
				settings.Place.WithDiagnostics(&diagnostics).Key("vars").Errorf("the adapter reads .org.vars.%s; give %s that variable under vars", name, id)
			}
		}
		s.Orgs[id] = &Org{
			Org:    adapters.Org{ID: id, Name: settings.Name, Vars: settings.Vars, Location: settings.Timezone.Location},
			System: systems[settings.ERP], Heading: fmt.Sprintf("%s (%s)", settings.Name, id),
		}
	}
	for _, resources := range resourcesByERP {
		for name := range resources.tools {
			s.toolNames[name] = true
		}
	}
	for i, name := range c.Agents.Pinned {
		c.Agents.Place.WithDiagnostics(&diagnostics).Key("pinned").Index(i).RequireOneOf("tool", name, config.SortedKeys(s.toolNames))
	}
	err = s.loadPolicyWithFallback(resourcesByERP, fetched, checkBundle)
	if err == nil && c.Shadow != "" {
		s.Shadow, s.ShadowErr = loadShadow(c, resourcesByERP)
	}
	return s, errors.Join(diagnostics.Err(), err)
}

// ResolveAdapterPath is where the file is, or empty for a shipped adapter.
func ResolveAdapterPath(c *config.Config, adapter string) string {
	if slices.Contains(adapters.ListShippedAdapters(), adapter) {
		return ""
	}
	return c.ResolvePath(adapter)
}

func loadAdapters(c *config.Config, diagnostics *source.Diagnostics) (map[string]*adapters.Adapter, error) {
	loaded := map[string]*adapters.Adapter{}
	var errs []error
	for _, name := range config.SortedKeys(c.ERPs) {
		settings := c.ERPs[name]
		if _, isLoaded := loaded[settings.Adapter]; isLoaded {
			continue
		}
		var err error
		loaded[settings.Adapter], err = adapters.Load(cmp.Or(ResolveAdapterPath(c, settings.Adapter), settings.Adapter))
		if diagnostic, ok := errors.AsType[source.Diagnostic](err); ok && diagnostic.Line == 0 {
			settings.Place.WithDiagnostics(diagnostics).Key("adapter").Errorf("%v; give a file, or one of %s", err, strings.Join(adapters.ListShippedAdapters(), ", "))
		} else {
			errs = append(errs, err)
		}
	}
	return loaded, errors.Join(append(errs, diagnostics.Err())...)
}

func connectSystem(name string, resources *erpResources, settings config.ERP, builtIn map[string]*adapters.Tool, diagnostics *source.Diagnostics) *System {
	node, adapter := settings.Place.WithDiagnostics(diagnostics), resources.adapter
	personalAuth := adapter.Personal()
	if settings.PersonalLogins && personalAuth == nil {
		node.Key("personal_logins").Errorf("the adapter does not say what a person's login is; give it auth.personal")
	}
	personal, shared := personalAuth != nil && (settings.PersonalLogins || !personalAuth.Optional), true
	for _, secret := range adapter.Secrets {
		if _, isSet := settings.Secrets[secret]; isSet {
			continue
		}
		shared = false
		if !personal || !personalAuth.ProvidesSecret(secret) {
			node.Key("secrets").Errorf("the adapter reads .secrets.%s; give it under secrets, as %[1]s: ${SOME_VARIABLE}", secret)
		}
	}
	erp, err := adapters.Connect(adapter, adapters.Settings{
		URL: settings.URL, Secrets: settings.Secrets, Timeout: settings.Timeout, MaxReplyBytes: settings.MaxReplyBytes, TLS: loadTLS(settings, diagnostics),
		Limits: adapters.Limits{
			MaxConcurrent: settings.MaxConcurrent, MaxQueued: settings.MaxQueued, MaxWait: settings.MaxWait, ReadAttempts: settings.ReadAttempts,
			BreakerFailures: settings.Breaker.Failures, BreakerPause: settings.Breaker.Pause,
		},
	})
	if err != nil {
		node.Key("url").Errorf("%v", err)
	}
	s := &System{ERPName: name, ERP: erp, Tools: maps.Clone(builtIn), Skills: resources.skills, Apps: resources.apps, PersonalLogins: personal, SharedLogin: shared}
	maps.Copy(s.Tools, resources.tools)
	s.SortedTools = slices.SortedFunc(maps.Values(s.Tools), CompareTools)
	return s
}

// CompareTools is by module and name, with the built-in tools, which have no permission, last.
func CompareTools(a, b *adapters.Tool) int {
	return cmp.Or(min(len(b.Permission), 1)-min(len(a.Permission), 1), cmp.Compare(a.Module, b.Module), cmp.Compare(a.Name, b.Name))
}
