package importer

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/adapters"
)

var placeholder = regexp.MustCompile(`\{([^{}]*)\}`)

// toolBuilder is one attempt at a tool.
type toolBuilder struct {
	*operation
	bindings *variableBindings
	notes    []string

	arguments     properties
	usedNames     nameRegistry
	values        map[[2]string]code // of the parameters, by location and name
	searches      mapping
	bodyVariables []string

	maxDepth, maxSize, size int
	ancestors               []*shape
}

// buildTool describes the arguments as deeply as their size allows.
func buildTool(definition *api, op *operation, bindings *variableBindings, maxSize int) (mapping, error) {
	for depth := maxSchemaDepth; ; depth-- {
		d := &toolBuilder{operation: op, bindings: bindings, usedNames: nameRegistry{}, values: map[[2]string]code{}, maxDepth: depth, maxSize: maxSize}
		tool, err := d.build("imported." + deriveAdapterName(definition) + "." + op.name)
		if err != nil || d.size <= maxSize || depth == 1 {
			op.notes = append(op.notes, d.notes...)
			return tool, err
		}
	}
}

func (d *toolBuilder) build(permission string) (tool mapping, err error) {
	if err := d.addParameters(); err != nil {
		return nil, err
	}
	step := append(mapping{{"name", "reply"}}, d.buildRequestStep(d.method, d.path)...)
	query, headers := d.collectFields("query"), d.collectFields("header")
	if cookies := d.collectFields("cookie").toCode(); cookies != "" {
		headers.named.put("Cookie", joinPipeline(cookies, "cookies"))
	}
	d.addSearch(&query)
	bodyKey, body, err := d.addBody(&headers)
	if err != nil {
		return nil, err
	}
	lookups := d.addGuard(&headers)
	step.put("query", query.toCode())
	step.put("headers", headers.toCode())
	step.put(bodyKey, body)
	step.put("outcomes", d.outcomes)

	tool.put("description", cmp.Or(toSingleLine(d.description, maxToolDescriptionLength), adapters.FormatTitle(d.name)+"."))
	if len(d.groups) > 0 {
		tool.put("module", toSingleLine(d.groups[0], maxPropertyName))
	}
	tool.put("effect", string(d.effect))
	tool.put("permission", permission)
	input := mapping{{"type", "object"}}
	input.put("properties", d.arguments.schemas)
	input.put("required", d.arguments.required)
	tool.put("input", input)
	tool.put("searches", d.searches)
	tool.put("paging", d.paging)
	tool.put("lookups", lookups)
	tool.put("steps", []mapping{step})
	tool.put("result", joinPipeline(".steps.reply", d.result, "safe_numbers"))
	return tool, nil
}

// reserveArgumentName gives a name that neither the proxy nor another of the tool's arguments has.
func (d *toolBuilder) reserveArgumentName(name, location string) string {
	reserved := []string{adapters.ArgOrg, adapters.ArgIdempotencyKey, adapters.ArgRepeatOf}
	if d.paging != nil {
		reserved = append(reserved, adapters.ArgCursor, adapters.ArgLimit)
	}
	name = toPortableName(name)
	if d.usedNames[name] > 0 || slices.Contains(reserved, strings.ToLower(name)) {
		name = toPortableName(location + "_" + name)
	}
	return d.usedNames.reserveName(name, preserveCase)
}

// buildRequestStep writes a request's line, and maps the values in its path.
func (d *toolBuilder) buildRequestStep(method, template string) (step mapping) {
	var mapped mapping
	line := placeholder.ReplaceAllStringFunc(template, func(braced string) string {
		name := braced[1 : len(braced)-1]
		value := cmp.Or(d.values[[2]string{"path", name}], d.values[[2]string{"query", name}])
		if argument, plain := strings.CutPrefix(string(value), ".args."); plain && identifier.MatchString(argument) {
			return "{" + argument + "}"
		}
		key := toPortableName(name)
		if key != name || d.usedNames[key] > 0 && !strings.HasPrefix(string(value), ".args."+key+" ") {
			key = fmt.Sprintf("%s_%d", key, len(mapped)+1)
		}
		mapped.put(key, value)
		return "{" + key + "}"
	})
	step.put("request", method+" "+strings.ReplaceAll(line, " ", "%20"))
	if mapped != nil {
		step.put("path", buildObjectLiteral(mapped))
	}
	return step
}

// addGuard reads the record first, to refuse another company's and to send its version back.
func (d *toolBuilder) addGuard(headers *fields) []mapping {
	if d.guard == nil {
		return nil
	}
	lookup := append(mapping{{"name", "current"}}, d.buildRequestStep("GET", d.guard.path)...)
	var conditions []mapping
	for _, owner := range d.guard.owners {
		variable, _ := d.bindings.getFieldVariable(owner)
		conditions = append(conditions, mapping{
			{"that", formatJQ("(%s | tostring) == (%s | tostring)", buildIndexExpression(d.guard.record, owner.name), buildVariableReference(variable))},
			{"else", quoteString("The ERP has no such record.")},
		})
	}
	lookup.put("require", conditions)
	if d.guard.version {
		headers.named.put("If-Match", code(".etags.current")) // left out if the ERP keeps no version
	}
	return []mapping{lookup}
}
