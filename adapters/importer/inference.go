package importer

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/adapters"
)

// What a description does not say is read from its names. These match phraseOf a name.
var (
	companyName   = regexp.MustCompile(`^(?:x )?(company|tenant|organi[sz]ation|org|realm|legal entity|data area)( (?:id|uuid|guid|code|key|number|no|db|slug))?$`)
	companyHeader = regexp.MustCompile(`^(?:\w+ )*?(company|tenant|organi[sz]ation|org)( (?:id|uuid|guid|code|key|number|no|db|slug|name))?$`)
	companyPath   = regexp.MustCompile(`^(?:(?:company|tenant) name|division|(?:administration|business)(?: id)?)$`)
	vendorCompany = regexp.MustCompile(`^(?:dolapientity|sap client|x odoo database)$`)
	companyList   = regexp.MustCompile(`^(?:compan(?:y|ies)|(tenant)s?)$`)

	moneyName = regexp.MustCompile(`(?:^| )(?:amount|price|total|subtotal|cost|balance)$`)
	idName    = regexp.MustCompile(`(?:^| )(?:ids?|key|number|no)$`)

	readVerb   = regexp.MustCompile(`^(?:get|list|search|find|read|retrieve|fetch|query|count|show|download)\b`)
	changeVerb = regexp.MustCompile(`^(?:abort|accept|activate|add|apply|approve|archive|assign|cancel|clear|close|confirm|convert|create|` +
		`deactivate|decline|delete|disable|enable|execute|finalize|generate|import|lock|log ?(?:in|out)|mark|merge|move|pay|post|process|` +
		`publish|purge|refresh|refund|reject|release|remove|reopen|reset|restart|restore|retry|revoke|run|save|set|start|stop|submit|sync|` +
		`trigger|unlock|update|validate|void)\b`)
	sendVerb = regexp.MustCompile(`\b(?:send|resend|notify)\b|^e?mail (?:\w+ )*(?:invoice|quote|order|statement|receipt)`)
)

// inferEffect takes only a GET for a read, and only if neither its name nor the end of its path says that it acts.
func inferEffect(method, name, path string) adapters.Effect {
	name, last := toPhrase(name), toPhrase(placeholder.ReplaceAllString(path[strings.LastIndexByte(strings.TrimRight(path, "/"), '/')+1:], ""))
	safe := method == "GET" || method == "HEAD"
	switch {
	case safe && readVerb.MatchString(name) && changeVerb.FindString(last) != last && sendVerb.FindString(last) != last:
		return adapters.Read
	case sendVerb.MatchString(name) && (!safe || !readVerb.MatchString(name)), sendVerb.MatchString(last):
		return adapters.Send
	case safe && !changeVerb.MatchString(name) && !changeVerb.MatchString(last):
		return adapters.Read
	default:
		return adapters.Write
	}
}

// variableBindings decides which names mean the company.
type variableBindings struct {
	explicit  map[string]string // by lower-case name: the variable from --bind, or nothing from --keep
	variables map[string]string // by phrase
	usedNames nameRegistry
}

func newVariableBindings(options Options) (*variableBindings, error) {
	c := &variableBindings{explicit: map[string]string{}, variables: map[string]string{}, usedNames: nameRegistry{}}
	for _, binding := range options.Bind {
		name, variable, _ := strings.Cut(binding, "=")
		variable = cmp.Or(variable, toPortableName(name))
		if !identifier.MatchString(variable) {
			return nil, fmt.Errorf("--bind %s: a variable's name is letters, digits and _", binding)
		}
		c.explicit[strings.ToLower(name)] = variable
	}
	for _, name := range options.Keep {
		c.explicit[strings.ToLower(name)] = ""
	}
	return c, nil
}

// checkNamesExist refuses a misspelt --bind, which would leave the company to the agent.
func (o Options) checkNamesExist(description string) error {
	for _, choice := range slices.Concat(o.Bind, o.Keep) {
		name, _, _ := strings.Cut(choice, "=")
		if !regexp.MustCompile(`(?i)(?:^|[^\w-])` + regexp.QuoteMeta(name) + `[^\w-]`).MatchString(description) {
			return fmt.Errorf("it has no parameter or field %q; check --bind and --keep", name)
		}
	}
	return nil
}

func (c *variableBindings) isKeptAsArgument(name string) bool {
	variable, explicit := c.explicit[strings.ToLower(name)]
	return explicit && variable == ""
}

// getParameterVariable is the variable that supplies a parameter, if any. A path's comes after the segment before.
func (c *variableBindings) getParameterVariable(p parameter, before string) string {
	if variable, explicit := c.explicit[strings.ToLower(p.name)]; explicit {
		return variable
	}
	phrase := toPhrase(p.name)
	match := companyName.FindStringSubmatch(phrase)
	if match == nil && (p.in == "header" || p.in == "cookie") {
		match = companyHeader.FindStringSubmatch(phrase)
	}
	switch list := companyList.FindStringSubmatch(toPhrase(before)); {
	case match != nil && (phrase != adapters.ArgOrg || p.in == "path"):
		return c.getVariableName(match[1], match[2])
	case list != nil:
		return c.getVariableName(cmp.Or(list[1], "company"), "")
	case vendorCompany.MatchString(phrase), p.in == "path" && companyPath.MatchString(phrase):
		return c.getVariableName(phrase, "")
	}
	return ""
}

// getFieldVariable is stricter, since a record's optional "company" is often the name of a contact's employer.
func (c *variableBindings) getFieldVariable(f field) (variable string, isAmbiguous bool) {
	if variable, explicit := c.explicit[strings.ToLower(f.name)]; explicit {
		return variable, false
	}
	lower := strings.ToLower(f.name)
	if !slices.ContainsFunc([]string{"company", "tenant", "org", "realm", "legal", "area"}, func(part string) bool { return strings.Contains(lower, part) }) {
		return "", false
	}
	match := companyName.FindStringSubmatch(toPhrase(f.name))
	if match == nil || lower == adapters.ArgOrg || !f.shape().isScalar() || f.shape().kind == booleanKind {
		return "", false
	}
	isKey := match[2] == " id" || match[2] == " code"
	isCertain := match[1] == "tenant" || isKey && !strings.HasPrefix(match[1], "org") || f.required && (isKey || match[2] == "")
	if !isCertain {
		return "", true
	}
	return c.getVariableName(match[1], match[2]), false
}

// getVariableName is tenant or company. A second way to name one, such as a code beside an id, gets its own.
func (c *variableBindings) getVariableName(noun, suffix string) string {
	key := noun + strings.TrimSuffix(suffix, " id")
	if c.variables[key] == "" {
		name := "company"
		if strings.HasPrefix(noun, "tenant") {
			name = "tenant"
		}
		if c.usedNames[name] > 0 {
			name = strings.ReplaceAll(key, " ", "_")
		}
		c.variables[key] = c.usedNames.reserveName(name, preserveCase)
	}
	return c.variables[key]
}

func buildVariableReference(name string) code { return buildIndexExpression(".org.vars", name) }
