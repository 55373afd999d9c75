package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/countersign-mcp/countersign/internal/money"
)

// getShape reads the type of a property or parameter.
func (r *odata) getShape(typed *element) *shape {
	if r.shapes[typed] == nil {
		name, isCollection := parseItemType(typed.getAttribute("Type"))
		s := r.getNamedTypeShape(name, typed)
		if isCollection {
			s = &shape{kind: arrayKind, inner: newResolvedShape(s)}
		}
		r.shapes[typed] = s.cloneWith(func(s *shape) { s.description = getDescription(typed) })
	}
	return r.shapes[typed]
}

func (r *odata) getNamedTypeShape(name string, facets *element) *shape {
	if defined := r.findByName(name); defined.getAttribute("UnderlyingType") != "" && defined.XMLName.Local == "TypeDefinition" {
		name, facets = defined.getAttribute("UnderlyingType"), defined
	}
	defined := r.findByName(name)
	switch {
	case defined == nil && (strings.HasPrefix(name, "Edm.") || !strings.Contains(name, ".")):
		return r.getPrimitiveShape(stripNamespace(name), facets)
	case defined == nil:
		return &shape{err: fmt.Errorf("the type %s is not in the description", name)}
	case defined.XMLName.Local == "EnumType":
		s := &shape{kind: stringKind}
		if r.version == "4.0" { // later versions take the member alone
			s.literal = r.resolveFullName(name)
		}
		for _, member := range defined.findChildren("Member") {
			s.enum = append(s.enum, member.name())
		}
		s.enum = slices.Compact(s.enum)
		if isTrue(defined.getAttribute("IsFlags")) {
			s.pattern, s.enum = `^[\w,]+$`, nil
		}
		return s
	}
	return &shape{kind: objectKind, open: isTrue(defined.getAttribute("OpenType")), fields: r.listFields(defined, func(*element) bool { return true })}
}

func (r *odata) getPrimitiveShape(name string, facets *element) *shape {
	s := &shape{kind: stringKind}
	// Version 2 writes in quotes the numbers that JavaScript would round.
	number := func(kind kind) {
		s.kind, s.literal = kind, strings.ToLower(name)
		if r.isLegacy {
			s.encoding = "as_text"
		}
	}
	switch name {
	case "String":
		if maxLength, err := strconv.ParseUint(facets.getAttribute("MaxLength"), 10, 31); err == nil && maxLength > 0 {
			s.bounds.put("maxLength", money.FromInt(int64(maxLength)).Number())
		}
		s.literal = "string"
	case "Boolean":
		s.kind = booleanKind
	case "Byte", "SByte", "Int16", "Int32":
		s.kind = integerKind
	case "Int64":
		number(integerKind)
		s.format = "int64"
	case "Decimal", "Double", "Single":
		number(decimalKind)
	case "Guid":
		s.format = "uuid"
	case "Date":
		s.format = "date"
	case "DateTime", "DateTimeOffset":
		s.format = "date-time"
		if r.isLegacy {
			s.encoding = "timestamp_odata"
		}
		if name == "DateTime" && facets.getAttribute("display-format") == "Date" {
			s.format, s.encoding = "date", "date_odata"
		} else if name == "DateTime" {
			s.literal = "localtime"
		}
	case "Time", "Duration":
		s.literal, s.pattern = "duration", `^-?P[0-9.DTHMS]+$`
	case "TimeOfDay":
		s.literal, s.pattern = "word", `^\d\d:\d\d(:\d\d(\.\d+)?)?$`
	case "Binary":
		s.kind = fileKind
	case "Stream":
		s.kind, s.readOnly = fileKind, true
	default:
		s.kind = anyKind
	}
	return s
}

func (r *odata) listFields(structure *element, filter func(property *element) bool) (fields []field) {
	for _, property := range r.listMembers(structure, "Property") {
		if filter(property) {
			fields = append(fields, field{name: property.name(), shape: func() *shape { return r.getShape(property) }})
		}
	}
	return fields
}

func (r *odata) listKeyNames(entity *element) (names []string) {
	for _, ref := range append(r.listMembers(entity, "Key"), nil)[0].findChildren("PropertyRef") {
		names = append(names, ref.name())
	}
	return names
}

// buildLiteral writes a value of the shape in a URL.
func (r *odata) buildLiteral(s *shape) code {
	if r.isLegacy {
		return formatJQ("odata_v2_literal(%s)", getLiteralFormat(s))
	}
	return formatJQ("odata_literal(%s)", getLiteralFormat(s))
}

// listOwnerFields are the fields that say whose record it is.
func (r *odata) listOwnerFields(entity *element) (owners []field) {
	for _, property := range r.listMembers(entity, "Property") {
		f := field{name: property.name(), shape: newResolvedShape(r.getShape(property))}
		f.required = isFalse(property.getAttribute("Nullable")) || slices.Contains(r.listKeyNames(entity), f.name)
		if variable, _ := r.bindings.getFieldVariable(f); variable != "" {
			owners = append(owners, f)
			r.bindings.explicit[strings.ToLower(f.name)] = variable // so that it is bound where it is optional too
		}
	}
	return owners
}

// getWritableShape leaves out what the ERP computes. It requires nothing, since the ERP has defaults that the description lacks.
func (r *odata) getWritableShape(entity *element, attribute string, excluded []string) *shape {
	return &shape{kind: objectKind, fields: r.listFields(entity, func(property *element) bool {
		computed := isTagged(property, "Computed") || cmp.Or(property.getAttribute("StoreGeneratedPattern"), "None") != "None" ||
			strings.HasSuffix(findAnnotation(property, "Permissions").getConstant("EnumMember"), "/Read")
		return !computed && !isFalse(property.getAttribute(attribute)) && !slices.Contains(excluded, property.name()) &&
			(attribute == "creatable" || !isTagged(property, "Immutable"))
	})}
}

// getInsertShape is a new record with its lines, which the ERP creates together.
func (r *odata) getInsertShape(set *element, entity *element) *shape {
	restrictions := findAnnotation(set, "InsertRestrictions")
	s := r.getWritableShape(entity, "creatable", restrictions.findMember("NonInsertableProperties").listPaths())
	for _, navigation := range r.listMembers(entity, "NavigationProperty") {
		line, isCollection := r.resolveNavigationTarget(navigation)
		owned := r.isLegacy || isTrue(navigation.getAttribute("ContainsTarget")) || navigation.findFirstChild("OnDelete").getAttribute("Action") == "Cascade"
		if isCollection && owned && line != nil && !isCompany(entity) && !isFalse(navigation.getAttribute("creatable")) &&
			!slices.Contains(restrictions.findMember("NonInsertableNavigationProperties").listPaths(), navigation.name()) {
			s.fields = append(s.fields, field{name: navigation.name(), shape: newResolvedShape(&shape{kind: arrayKind, inner: newResolvedShape(r.getWritableShape(line, "creatable", nil))})})
		}
	}
	return s
}

// getUpdateShape takes null for a field that may be cleared.
func (r *odata) getUpdateShape(set *element, entity *element) *shape {
	excluded := slices.Concat(r.listKeyNames(entity), findAnnotation(set, "UpdateRestrictions").findMember("NonUpdatableProperties").listPaths())
	for _, owner := range r.listOwnerFields(entity) {
		excluded = append(excluded, owner.name)
	}
	s, properties := r.getWritableShape(entity, "updatable", excluded), r.listMembers(entity, "Property")
	for i, f := range s.fields {
		if !isFalse(findElement(properties, "Name", f.name).getAttribute("Nullable")) && f.shape().isScalar() {
			s.fields[i].shape = newResolvedShape(f.shape().cloneWith(func(s *shape) { s.nullable = true }))
		}
	}
	return s
}

func isCompany(entity *element) bool { return companyList.MatchString(toPhrase(entity.name())) }
