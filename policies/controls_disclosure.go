package policies

import (
	"regexp"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/source"
)

// The controls in this file say who gets to see data.

var (
	domainNamePattern   = regexp.MustCompile(`^[\pL\pN-]+(\.[\pL\pN-]+)*$`)
	plainAddressPattern = regexp.MustCompile(`^[^\s@,;<>*]+@[^\s@,;<>*]+$`)
)

type allowedRecipients struct {
	controlScope
	Tools     []string `yaml:"tools"`
	Domains   []string `yaml:"domains"`
	Addresses []string `yaml:"addresses"`
}

func (c *allowedRecipients) validateAgainstTools(f *controlValidator) map[string]any {
	if len(c.Domains)+len(c.Addresses) == 0 {
		f.node.Errorf("nobody is allowed; give domains or addresses")
	}
	lowered := func(key string, texts []string, form *regexp.Regexp, example string) []any {
		for i, text := range texts {
			texts[i] = strings.ToLower(strings.TrimSpace(text))
			if !form.MatchString(texts[i]) {
				f.node.Key(key).Index(i).Errorf("%q is not %s, with no wildcard", text, example)
			}
		}
		return toAnySlice(texts)
	}
	return map[string]any{
		"orgs": f.resolveScope(c.controlScope), "tools": f.validateTools("tools", f.selectToolsOrDefault(c.Tools, adapters.Send), f.requireFact("recipients", "list of string")),
		"domains":   lowered("domains", c.Domains, domainNamePattern, "a domain such as example.com"),
		"addresses": lowered("addresses", c.Addresses, plainAddressPattern, "one address such as accounts@example.com"),
	}
}

type maskedData struct {
	controlScope
	Bank     maskedCategory `yaml:"bank"`
	Personal maskedCategory `yaml:"personal"`
}

type maskedCategory struct {
	Place  source.Node
	Fields []string `yaml:"fields"` // beside the usual ones
	Except []string `yaml:"except"` // roles
}

func (c *maskedData) validateAgainstTools(f *controlValidator) map[string]any {
	orgs, kinds, configuredEntries := f.resolveScope(c.controlScope), map[string]any{}, f.node.Keys()
	if slices.Contains(configuredEntries, "bank") {
		kinds["bank"] = c.Bank.validateAgainstTools(f, "iban", "bic", "bankAccount", "bankAccounts")
	}
	if slices.Contains(configuredEntries, "personal") {
		kinds["personal"] = c.Personal.validateAgainstTools(f, "email", "recipients", "phone", "address", "addresses", "birthDate", "taxId")
	}
	if len(kinds) == 0 {
		f.node.Errorf("nothing is masked; give bank, personal or both, such as bank: {except: [controller]}")
	}
	return map[string]any{"orgs": orgs, "kinds": kinds}
}

func (k maskedCategory) validateAgainstTools(f *controlValidator, defaultFields ...string) map[string]any {
	roles, _ := f.listRoles()
	for i, role := range k.Except {
		k.Place.Key("except").Index(i).RequireOneOf("role", role, roles)
	}
	for i, field := range k.Fields {
		if err := validateElement("mask", field); err != nil {
			k.Place.Key("fields").Index(i).Errorf("%v", err)
		}
	}
	fields := slices.Concat(defaultFields, k.Fields)
	var allResultFields []string
	described := true
	for _, erp := range f.erps {
		returned := f.listResultFields(erp)
		allResultFields, described = append(allResultFields, returned...), described && returned != nil
		if returned != nil && !slices.ContainsFunc(fields, func(field string) bool { return slices.Contains(returned, strings.ToLower(getLastSegment(field))) }) {
			k.Place.Errorf("this would mask nothing in the ERP %s, whose results have none of %s; name its own under fields, or list the other organisations under orgs",
				erp, strings.Join(fields, ", "))
		}
	}
	for i := 0; described && i < len(k.Fields); i++ {
		k.Place.Key("fields").Index(i).RequireOneOf("result field", strings.ToLower(getLastSegment(k.Fields[i])), sortUnique(slices.Clone(allResultFields)))
	}
	return map[string]any{"fields": toAnySlice(fields), "except": toAnySlice(k.Except)}
}
