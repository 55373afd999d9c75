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

// odata makes operations of an EDMX file.
type odata struct {
	*api
	*edm
	version     string
	isLegacy    bool // before version 4
	isSAP       bool
	bindings    *variableBindings
	shapes      map[*element]*shape
	bound       []callable
	reached     map[*element]bool       // the bound calls that have a tool
	entityPaths map[*element]entityPath // the first collection of each entity type
}

// entityPath is a collection or a singleton, and how to reach it.
type entityPath struct {
	set, entity *element
	name, group string
	path        string
	parents     []parameter // the keys in its path
	single      bool
	guard       *guard // of the record that contains it
}

func readOData(description string, bindings *variableBindings) (*api, error) {
	root, err := parseEDMX(description)
	if err != nil {
		return nil, err
	}
	version := root.getAttribute("Version")
	r := &odata{
		api: &api{}, edm: newEDM(root), version: version, isLegacy: !strings.HasPrefix(version, "4"), bindings: bindings,
		isSAP:  strings.Contains(description, "www.sap.com/Protocols/SAPData") || strings.Contains(description, "com.sap."),
		shapes: map[*element]*shape{}, entityPaths: map[*element]entityPath{}, reached: map[*element]bool{},
	}
	r.bound = r.listCallables(true)
	var containers []*element
	for _, schema := range r.schemas {
		for _, container := range schema.findChildren("EntityContainer") {
			r.title, containers = cmp.Or(r.title, schema.getAttribute("Namespace")), append(containers, container)
		}
		for _, structure := range schema.findChildren("EntityType", "ComplexType") {
			for _, property := range structure.findChildren("Property") {
				if s := r.getShape(property); s.kind == decimalKind || isLargeID(s, property.name()) {
					r.quoted = append(r.quoted, property.name())
				}
			}
			r.listOwnerFields(structure)
		}
	}
	r.configureAuth()
	for _, container := range containers {
		for _, entityLocation := range r.listEntityPaths(container) {
			r.addEntityOperations(entityLocation)
		}
	}
	for _, container := range containers {
		r.addImports(container)
	}
	r.addUnreachableOperations()
	return r.api, nil
}

// configureAuth leaves the choice to the configuration, since EDMX does not say.
func (r *odata) configureAuth() {
	r.auth.put("headers", code(`{Authorization: (if .secrets.token? then "Bearer \(.secrets.token?)" else null end)}`))
	r.auth.put("basic", code(`if .secrets.user? then {user: .secrets.user?, password: (.secrets.password? // "")} else {} end`))
	r.notes = append(r.notes, "the description does not say how to sign in; give the secrets user and password, or token, or give the adapter auth.oauth")
	if !r.isLegacy {
		r.headers.put("OData-MaxVersion", r.version)
	}
	if r.isLegacy || r.isSAP {
		r.auth.put("csrf", mapping{
			{"request", "GET /"},
			{"outcomes", []mapping{{{"when", code(".reply.status < 500 and .reply.status != 401 and .reply.status != 429")}, {"is", "ok"}}}},
			{"value", code(`.reply.headers["x-csrf-token"] // "no-token-was-issued"`)},
		})
	}
}

// listEntityPaths puts a set below the company where the company contains it, as Business Central's are.
func (r *odata) listEntityPaths(container *element) (entityPaths []entityPath) {
	for _, set := range container.findChildren("EntitySet", "Singleton") {
		entityLocation := entityPath{set: set, name: set.name(), group: set.name(), path: "/" + url.PathEscape(set.name()), single: set.XMLName.Local == "Singleton"}
		entityLocation.entity = r.findByName(cmp.Or(set.getAttribute("EntityType"), set.getAttribute("Type")))
		entityPaths = append(entityPaths, entityLocation)
	}
	sets := len(entityPaths)
	// The companies go first, so that what their sets contain is below them too.
	for _, companies := range []bool{true, false} {
		for i := range sets {
			if isCompany(entityPaths[i].entity) == companies {
				entityPaths = r.addContained(entityPaths, sets, entityPaths[i])
			}
		}
	}
	return entityPaths
}

// addContained adds the collections that can be reached only through a parent. The first places are the sets.
func (r *odata) addContained(entityPaths []entityPath, sets int, parent entityPath) []entityPath {
	record, err := r.buildRecordPath(parent, parent.entity.name()+"_")
	for _, navigation := range r.listMembers(parent.entity, "NavigationProperty") {
		entity, isCollection := r.resolveNavigationTarget(navigation)
		if err != nil || !isCollection || !isTrue(navigation.getAttribute("ContainsTarget")) {
			continue
		}
		i := slices.IndexFunc(entityPaths[:sets], func(set entityPath) bool { return set.entity == entity && !set.single })
		if i < 0 {
			i, entityPaths = len(entityPaths), append(entityPaths, entityPath{set: navigation, entity: entity, name: parent.name + " " + navigation.name(), group: parent.group})
		} else if !isCompany(parent.entity) {
			continue
		}
		entityPaths[i].path, entityPaths[i].parents, entityPaths[i].guard = record.path+"/"+url.PathEscape(navigation.name()), record.parents, r.buildOwnerGuard(record)
	}
	return entityPaths
}

// buildRecordPath is the place of one entity of a collection.
func (r *odata) buildRecordPath(entityLocation entityPath, prefix string) (entityPath, error) {
	if entityLocation.single {
		return entityLocation, nil
	}
	keys, properties := r.listKeyNames(entityLocation.entity), r.listMembers(entityLocation.entity, "Property")
	if keys == nil {
		return entityLocation, errors.New("its type has no key")
	}
	entityLocation.parents = slices.Clone(entityLocation.parents)
	var parts []string
	for _, name := range keys {
		property := findElement(properties, "Name", name)
		if property == nil || !r.getShape(property).isScalar() {
			return entityLocation, fmt.Errorf("its key %s is not a plain property", name)
		}
		s := r.getShape(property)
		p := parameter{name: prefix + name, in: "path", shape: s, required: true, literal: r.buildLiteral(s)}
		p.variable, _ = r.bindings.getFieldVariable(field{name, newResolvedShape(s), true})
		if isCompany(entityLocation.entity) && len(keys) == 1 {
			p.variable = r.bindings.getParameterVariable(parameter{name: entityLocation.entity.name(), in: "path"}, entityLocation.entity.name())
		}
		if p.variable != "" && !r.isLegacy {
			p.literal = formatJQ("odata_literal(%s)", getBoundLiteralFormat(s))
		}
		entityLocation.parents = append(entityLocation.parents, p)
		if len(keys) == 1 {
			parts = append(parts, "{"+p.name+"}")
		} else {
			parts = append(parts, url.PathEscape(name)+"={"+p.name+"}")
		}
	}
	entityLocation.path, entityLocation.single = entityLocation.path+"("+strings.Join(parts, ",")+")", true
	return entityLocation, nil
}

// buildOwnerGuard checks the company of a record whose key does not name it.
func (r *odata) buildOwnerGuard(record entityPath) *guard {
	owners := slices.DeleteFunc(r.listOwnerFields(record.entity), func(f field) bool { return slices.Contains(r.listKeyNames(record.entity), f.name) })
	if len(owners) == 0 {
		return record.guard
	}
	g := &guard{path: record.path, record: ".steps.current", owners: owners}
	if r.isLegacy {
		g.record += ".d"
	}
	return g
}

// buildWriteGuard reads the version too. Version 4's services often demand one without saying so.
func (r *odata) buildWriteGuard(record entityPath, assumeVersion bool) *guard {
	g := r.buildOwnerGuard(record)
	versioned := assumeVersion || findAnnotation(record.set, "OptimisticConcurrency") != nil ||
		findElement(r.listMembers(record.entity, "Property"), "ConcurrencyMode", "Fixed") != nil
	switch {
	case !versioned || g != nil && g.path != record.path:
		return g
	case g == nil:
		g = &guard{path: record.path}
	}
	g.version = true
	return g
}

func (r *odata) addOperation(verb, method string, entityLocation entityPath, diagnostic error) *operation {
	op := &operation{
		label: verb + " " + entityLocation.name, name: verb + " " + strings.TrimPrefix(entityLocation.name, "A_"), groups: []string{entityLocation.group}, describedPath: "/" + entityLocation.group,
		method: method, path: entityLocation.path, parameters: slices.Clone(entityLocation.parents), effect: adapters.Write, guard: entityLocation.guard, err: diagnostic,
		result: "odata_records",
	}
	if method == "GET" {
		op.effect = adapters.Read
	}
	if r.isLegacy {
		op.result = "(.d? // .) | odata_records"
	}
	r.operations = append(r.operations, op)
	return op
}

func (r *odata) addEntityOperations(entityLocation entityPath) {
	if entityLocation.entity == nil {
		r.addOperation("search", "GET", entityLocation, errors.New("its entity type is not in the description"))
		return
	}
	if _, seen := r.entityPaths[entityLocation.entity]; !seen {
		r.entityPaths[entityLocation.entity] = entityLocation
	}
	first, label := len(r.operations), cmp.Or(getDescription(entityLocation.set), getDescription(entityLocation.entity))
	subject := func(format string) string { return joinSentences(fmt.Sprintf(format, entityLocation.name), label) }
	record, diagnostic := r.buildRecordPath(entityLocation, "")
	if !entityLocation.single && isAllowedByAnnotation(entityLocation.set, "ReadRestrictions", "Readable", "addressable") {
		r.makeSearch(r.addOperation("search", "GET", entityLocation, nil), entityLocation).description = subject("Search %s. A field that you give must equal its value.")
	}
	if isAllowedByAnnotation(entityLocation.set, "ReadRestrictions", "Readable", "") {
		op := r.addOperation("get", "GET", record, diagnostic)
		op.description, op.guard = subject("Read one record of %s."), r.buildOwnerGuard(record)
		op.parameters = append(op.parameters, r.buildExpandParameter(entityLocation)...)
	}
	if !entityLocation.single && isAllowedByAnnotation(entityLocation.set, "InsertRestrictions", "Insertable", "creatable") {
		op := r.addOperation("create", "POST", entityLocation, nil)
		op.description, op.body = subject("Create a record in %s."), &body{mediaType: jsonType, required: true, shape: r.getInsertShape(entityLocation.set, entityLocation.entity)}
		if isTrue(entityLocation.entity.getAttribute("HasStream")) {
			op.body = &body{mediaType: "*/*", required: true, shape: &shape{kind: fileKind}}
		}
	}
	if changes := r.getUpdateShape(entityLocation.set, entityLocation.entity); changes.fields != nil && isAllowedByAnnotation(entityLocation.set, "UpdateRestrictions", "Updatable", "updatable") {
		op := r.addOperation("update", "PATCH", record, diagnostic)
		if r.isLegacy && !r.isSAP {
			op.method = "MERGE"
		}
		op.description, op.guard = subject("Change a record of %s. The fields that you leave out keep their values."), r.buildWriteGuard(record, !r.isLegacy)
		op.body = &body{mediaType: jsonType, required: true, shape: changes}
	}
	if !entityLocation.single && isAllowedByAnnotation(entityLocation.set, "DeleteRestrictions", "Deletable", "deletable") {
		op := r.addOperation("delete", "DELETE", record, diagnostic)
		op.description, op.guard = subject("Delete a record of %s."), r.buildWriteGuard(record, !r.isLegacy)
	}
	r.trimDates(r.operations[first:], entityLocation.entity)
	r.addBoundCalls(entityLocation)
}

// trimDates returns a date as the date that an argument takes, where version 2 writes its midnight.
func (r *odata) trimDates(operations []*operation, entity *element) {
	var dates []string
	for _, f := range r.listFields(entity, func(property *element) bool { return r.getShape(property).encoding == "date_odata" }) {
		dates = append(dates, f.name)
	}
	for _, op := range operations {
		if dates != nil && op.method != "DELETE" {
			op.result = joinPipeline(op.result, formatJQ("convert(%s; date)", buildArrayLiteral(dates)))
		}
	}
}

func (r *odata) makeSearch(op *operation, entityLocation entityPath) *operation {
	filters, sorts := findAnnotation(entityLocation.set, "FilterRestrictions"), findAnnotation(entityLocation.set, "SortRestrictions")
	op.search = &search{parameter: "$filter", dialect: "odata_filter"}
	op.result = ".value | odata_records"
	op.paging = mapping{{"style", "offset"}, {"next", code(`.steps.reply."@odata.nextLink"`)}}
	if r.isLegacy {
		op.search.dialect, op.result = "odata_v2_filter", "(.d.results? // .d // .value) | odata_records"
		op.paging.put("next", code(`.steps.reply | .d.__next? // ."odata.nextLink"`))
	}
	if isFalse(entityLocation.set.getAttribute("pageable")) || isFalse(entityLocation.set.getAttribute("topable")) ||
		isFalse(findAnnotation(entityLocation.set, "TopSupported").getConstant("Bool")) || isFalse(findAnnotation(entityLocation.set, "SkipSupported").getConstant("Bool")) {
		op.paging.put("style", "link")
	} else {
		op.parameters = append(op.parameters,
			parameter{name: "$top", in: "query", fixed: ".page.size"}, parameter{name: "$skip", in: "query", fixed: ".page.offset"})
	}
	var names []string
	properties, owners := r.listMembers(entityLocation.entity, "Property"), r.listOwnerFields(entityLocation.entity)
	for _, f := range r.listFields(entityLocation.entity, func(*element) bool { return true }) {
		property := findElement(properties, "Name", f.name)
		filterable := isAllowedByAnnotation(entityLocation.set, "FilterRestrictions", "Filterable", "") && !isFalse(property.getAttribute("filterable")) &&
			!slices.Contains(filters.findMember("NonFilterableProperties").listPaths(), f.name)
		// A company's filter is sent in any case: better a refusal than another company's records.
		names = append(names, f.name)
		if isSearchable(f) && filterable || slices.ContainsFunc(owners, func(owner field) bool { return owner.name == f.name }) {
			op.search.fields = append(op.search.fields, f)
		}
		if isSearchable(f) && isAllowedByAnnotation(entityLocation.set, "SortRestrictions", "Sortable", "") && !isFalse(property.getAttribute("sortable")) &&
			!slices.Contains(sorts.findMember("NonSortableProperties").listPaths(), f.name) {
			op.search.sortable = append(op.search.sortable, f.name)
		}
	}
	op.parameters = slices.Concat(op.parameters, buildListParameter("$select", "The fields to return; all by default.", names), r.buildExpandParameter(entityLocation))
	return op
}

// buildExpandParameter offers no way to the records of other companies.
func (r *odata) buildExpandParameter(entityLocation entityPath) []parameter {
	var names []string
	for _, navigation := range r.listMembers(entityLocation.entity, "NavigationProperty") {
		entity, _ := r.resolveNavigationTarget(navigation)
		if entity != nil && !isCompany(entityLocation.entity) && !isCompany(entity) && (r.listOwnerFields(entity) == nil || r.listOwnerFields(entityLocation.entity) != nil) &&
			!slices.Contains(findAnnotation(entityLocation.set, "ExpandRestrictions").findMember("NonExpandableProperties").listPaths(), navigation.name()) {
			names = append(names, navigation.name())
		}
	}
	return buildListParameter("$expand", "The related records to return too.", names)
}

func buildListParameter(name, description string, values []string) []parameter {
	if values == nil {
		return nil
	}
	items := &shape{kind: stringKind, enum: values}
	return []parameter{{name: name, in: "query", description: description, style: "form", shape: &shape{kind: arrayKind, inner: newResolvedShape(items)}}}
}
