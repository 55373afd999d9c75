package importer

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/adapters"
)

// callable is an action or function, under its full name.
type callable struct {
	*element
	fullName string
}

func (r *odata) listCallables(bound bool) (found []callable) {
	for _, schema := range r.schemas {
		for _, local := range schema.findChildren("Action", "Function") {
			if (isTrue(local.getAttribute("IsBound"))) == bound {
				found = append(found, callable{local, schema.getAttribute("Namespace") + "." + local.name()})
			}
		}
	}
	return found
}

// addBoundCalls adds the actions and functions of a place's type, and of its base types.
func (r *odata) addBoundCalls(entityLocation entityPath) {
	for _, call := range r.bound {
		parameters := call.findChildren("Parameter")
		name, isCollection := parseItemType(call.findFirstChild("Parameter").getAttribute("Type"))
		if !r.isSubtypeOf(entityLocation.entity, r.findByName(name)) || isCollection && entityLocation.single {
			continue
		}
		r.reached[call.element] = true
		on, diagnostic := entityLocation, error(nil)
		if !isCollection {
			on, diagnostic = r.buildRecordPath(entityLocation, "")
		}
		op := r.addOperation(call.name(), "POST", on, diagnostic)
		op.path += "/" + url.PathEscape(call.fullName)
		op.description = joinSentences(fmt.Sprintf("Run %s on %s.", call.name(), entityLocation.name), getDescription(call.element))
		r.makeCall(op, call.element, parameters[1:])
		switch {
		case isCollection && r.listOwnerFields(entityLocation.entity) != nil:
			op.notes = append(op.notes, "it runs on the records of every company")
		case !isCollection && op.effect == adapters.Read:
			op.guard = r.buildOwnerGuard(on)
		case !isCollection:
			op.guard = r.buildWriteGuard(on, false)
		}
	}
}

func (r *odata) isSubtypeOf(entity, base *element) bool {
	for depth := 0; entity != nil && depth < maxReferenceDepth; depth++ {
		if entity == base {
			return true
		}
		entity = r.findByName(entity.getAttribute("BaseType"))
	}
	return false
}

func (r *odata) addImports(container *element) {
	unbound := r.listCallables(false)
	for _, imported := range container.findChildren("ActionImport", "FunctionImport") {
		add := func(diagnostic error) *operation {
			entityLocation := entityPath{group: cmp.Or(imported.getAttribute("EntitySet"), imported.name()), path: "/" + url.PathEscape(imported.name())}
			op := r.addOperation(imported.name(), "POST", entityLocation, diagnostic)
			op.description = getDescription(imported)
			return op
		}
		if r.isLegacy {
			r.makeLegacyCall(add(nil), imported)
			continue
		}
		name, first := r.resolveFullName(cmp.Or(imported.getAttribute("Action"), imported.getAttribute("Function"))), len(r.operations)
		for _, call := range unbound {
			if call.fullName == name {
				op := add(nil)
				op.description = cmp.Or(op.description, getDescription(call.element))
				r.makeCall(op, call.element, call.findChildren("Parameter"))
			}
		}
		if len(r.operations) == first {
			add(fmt.Errorf("%s is not in the description", name))
		}
	}
}

// addUnreachableOperations lists the bound calls whose type is in no entity set.
func (r *odata) addUnreachableOperations() {
	for _, call := range r.bound {
		if !r.reached[call.element] {
			r.addOperation(call.name(), "POST", entityPath{group: call.name()}, fmt.Errorf("no entity set holds its %s", call.findFirstChild("Parameter").getAttribute("Type")))
		}
	}
}

// makeCall sends an action's parameters as its body, and a function's in its path.
func (r *odata) makeCall(op *operation, call *element, parameters []*element) {
	if call.XMLName.Local == "Action" {
		op.effect = inferEffect("POST", call.name(), "")
		op.body = &body{mediaType: jsonType, shape: r.buildParameterBody(parameters)}
		return
	}
	op.method, op.effect = "GET", adapters.Read
	var parts []string
	for _, local := range parameters {
		p := r.buildCallParameter(op, local, "path")
		p.required = true
		if slices.ContainsFunc(op.parameters, func(key parameter) bool { return key.name == p.name }) {
			p.name = call.name() + "_" + p.name
		}
		op.parameters, parts = append(op.parameters, p), append(parts, url.PathEscape(local.name())+"={"+p.name+"}")
	}
	op.path += "(" + strings.Join(parts, ",") + ")"
}

func (r *odata) buildParameterBody(parameters []*element) *shape {
	s := &shape{kind: objectKind, fields: []field{}}
	for _, p := range parameters {
		s.fields = append(s.fields, field{p.name(), newResolvedShape(r.getShape(p)), isFalse(p.getAttribute("Nullable")) && findAnnotation(p, "OptionalParameter") == nil})
	}
	return s
}

func (r *odata) buildCallParameter(op *operation, definition *element, location string) parameter {
	s := r.getShape(definition)
	if !s.isScalar() {
		op.err = cmp.Or(op.err, fmt.Errorf("parameter %s is not a plain value, and would have to go in the URL", definition.name()))
	}
	p := parameter{name: definition.name(), in: location, shape: s, literal: r.buildLiteral(s), required: isFalse(definition.getAttribute("Nullable"))}
	p.variable = r.bindings.getParameterVariable(p, "")
	return p
}

// makeLegacyCall takes a GET for a read only by its name, since version 2's services often act on one.
func (r *odata) makeLegacyCall(op *operation, imported *element) {
	op.method = strings.ToUpper(imported.getAttribute("HttpMethod"))
	if op.method == "" && isFalse(imported.getAttribute("IsSideEffecting")) {
		op.method = "GET"
	}
	op.effect = inferEffect("POST", imported.name(), "")
	if op.method == "GET" && readVerb.MatchString(toPhrase(imported.name())) {
		op.effect = adapters.Read
	}
	if isTrue(imported.getAttribute("IsBindable")) {
		op.err = errors.New("it is a bound action of OData 3")
	}
	if op.method == "" {
		op.method, op.body = "POST", &body{mediaType: jsonType, shape: r.buildParameterBody(imported.findChildren("Parameter"))}
		return
	}
	for _, local := range imported.findChildren("Parameter") {
		op.parameters = append(op.parameters, r.buildCallParameter(op, local, "query"))
	}
	// SAP names the entity that an action is for, whose key is then among the parameters.
	entityLocation, named := r.entityPaths[r.findByName(imported.getAttribute("action-for"))]
	if !named {
		return
	}
	record, err := r.buildRecordPath(entityLocation, "")
	for _, key := range record.parents {
		i := slices.IndexFunc(op.parameters, func(p parameter) bool { return p.name == key.name })
		if err != nil || i < 0 {
			return
		}
		op.parameters[i].required = true
	}
	op.groups, op.guard = []string{entityLocation.group}, r.buildWriteGuard(record, false)
}
