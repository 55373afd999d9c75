package importer

import (
	"cmp"
	"slices"
)

// addSearch gives each field an argument to equal, and further objects for the other tests.
func (d *toolBuilder) addSearch(query *fields) {
	if d.search == nil {
		return
	}
	if d.search.sortable != nil {
		by, descending := d.reserveArgumentName("order_by", "search"), d.reserveArgumentName("descending", "search")
		d.arguments.add(by, mapping{{"type", "string"}, {"enum", d.search.sortable}}, false)
		d.arguments.add(descending, mapping{{"type", "boolean"}}, false)
		query.named.put("$orderby", formatJQ("ordering(%s; %s)", buildIndexExpression(".args", by), buildIndexExpression(".args", descending)))
	}
	var types, bound, items, ordered mapping
	var local []field
	for _, f := range d.search.fields {
		s := f.shape()
		types.put(f.name, getLiteralFormat(s))
		if variable, _ := d.bindings.getFieldVariable(f); variable != "" {
			if d.search.dialect == "odata_filter" {
				types.put(f.name, getBoundLiteralFormat(s))
			}
			bound.put(f.name, buildVariableReference(variable))
			d.addBindingNote(f.name, variable)
			continue
		}
		local = append(local, f)
		switch getLiteralFormat(s) {
		case "string":
			if s.enum == nil {
				items.put(f.name, mapping{{"type", "string"}})
			}
		case "integer", "int64", "decimal", "double", "single", "date", "datetime", "localtime":
			ordered.put(f.name, buildScalarSchema(inferShapeFromName(s, f.name)))
		}
	}
	if types == nil {
		return
	}
	var tests mapping
	addTest := func(test, argument, description string, fields mapping) {
		if fields != nil {
			name := d.reserveArgumentName(argument, "search")
			d.arguments.add(name, mapping{{"type", "object"}, {"description", description}, {"properties", fields}}, false)
			tests.put(test, buildIndexExpression(".args", name))
		}
	}
	addTest("contains", "contains", "Text that each of these fields must contain.", items)
	addTest("ge", "at_least", "The lowest value, or earliest date, of each of these fields.", ordered)
	addTest("le", "at_most", "The highest value, or latest date, of each of these fields.", ordered)
	equals := d.addEquals(local)
	if bound != nil {
		equals = formatJQ("(%s) + %s", equals, buildObjectLiteral(bound))
	}
	tests = slices.Insert(tests, 0, entry{"eq", equals})
	filter := joinPipeline(buildObjectLiteral(tests), formatJQ("conditions(%s)", buildObjectLiteral(types)), d.search.dialect)
	if d.search.parameter == "" {
		query.spread = append(query.spread, "("+filter+")")
	} else {
		query.named.put(d.search.parameter, filter)
	}
}

// addEquals returns code for the arguments under their fields' names.
func (d *toolBuilder) addEquals(fields []field) code {
	var renamed mapping
	var displaced []string
	for _, f := range fields {
		s := f.shape()
		name := d.reserveArgumentName(f.name, "where")
		schema := buildScalarSchema(s)
		if s.kind != stringKind {
			schema = buildScalarSchema(inferShapeFromName(s, f.name))
		}
		schema.put("description", toSingleLine(s.description, maxFieldDescriptionLength))
		d.arguments.add(name, schema, false)
		if name != f.name {
			renamed.put(name, f.name)
			displaced = append(displaced, f.name)
			d.searches.put(name, []string{f.name})
		}
	}
	if renamed == nil {
		return ".args"
	}
	return joinPipeline(".args", formatJQ("without(%s)", buildArrayLiteral(displaced)), formatJQ("rename(%s)", buildObjectLiteral(renamed)))
}

// getLiteralFormat is the type under which a scalar is written in a filter or a key.
func getLiteralFormat(s *shape) string {
	return cmp.Or(s.literal, map[string]string{"uuid": "guid", "date": "date", "date-time": "datetime"}[s.format], string(s.kind))
}

// getBoundLiteralFormat leaves a variable that is no GUID for the ERP to refuse, since it is no fault of the caller's.
func getBoundLiteralFormat(s *shape) string {
	if getLiteralFormat(s) == "guid" {
		return "word"
	}
	return getLiteralFormat(s)
}

// isSearchable admits only names that can stand in a filter as they are.
func isSearchable(f field) bool {
	return f.shape().isScalar() && !f.shape().unsearchable && toPortableName(f.name) == f.name
}
