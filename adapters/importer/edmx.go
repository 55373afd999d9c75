package importer

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
)

// element is a part of an EDMX file. OData's versions and vendors use the same names in several
// namespaces, so only local names count. The methods take nil for an element that is absent.
type element struct {
	XMLName    xml.Name
	Attributes []xml.Attr `xml:",any,attr"`
	Children   []*element `xml:",any"`
	Text       string     `xml:",chardata"`
}

func parseEDMX(description string) (*element, error) {
	decoder := xml.NewDecoder(strings.NewReader(description))
	decoder.CharsetReader = func(label string, input io.Reader) (io.Reader, error) {
		if utf8.ValidString(description) { // it was converted when it was saved or read
			return input, nil
		}
		encoding, err := htmlindex.Get(label)
		if err != nil {
			return nil, err
		}
		return encoding.NewDecoder().Reader(input), nil
	}
	var root element
	err := decoder.Decode(&root)
	switch {
	case root.XMLName.Local == "service":
		return nil, errors.New("it is an OData service's list of entity sets; give the service's $metadata")
	case root.XMLName.Local != "Edmx" && root.XMLName.Local != "":
		return nil, fmt.Errorf("it is a document of <%s>; %s", root.XMLName.Local, invalidDescriptionMessage)
	case err != nil:
		return nil, fmt.Errorf("%w; save the service's $metadata again, as UTF-8", err)
	}
	return &root, nil
}

func (e *element) getAttribute(name string) string {
	if e != nil {
		for _, attribute := range e.Attributes {
			if attribute.Name.Local == name {
				return attribute.Value
			}
		}
	}
	return ""
}

func (e *element) name() string { return e.getAttribute("Name") }

func (e *element) findChildren(kinds ...string) (found []*element) {
	if e != nil {
		for _, child := range e.Children {
			if slices.Contains(kinds, child.XMLName.Local) {
				found = append(found, child)
			}
		}
	}
	return found
}

func (e *element) findFirstChild(kinds ...string) *element {
	return append(e.findChildren(kinds...), nil)[0]
}

// getConstant is an annotation's value, which may be an attribute or a child.
func (e *element) getConstant(kind string) string {
	if child := e.findFirstChild(kind); child != nil {
		return strings.TrimSpace(child.Text)
	}
	return e.getAttribute(kind)
}

// findMember is a property of the record that an annotation holds.
func (e *element) findMember(name string) *element {
	return findElement(e.findFirstChild("Record").findChildren("PropertyValue"), "Property", name)
}

func (e *element) listPaths() (paths []string) {
	for _, path := range e.findFirstChild("Collection").findChildren("PropertyPath", "NavigationPropertyPath") {
		paths = append(paths, strings.TrimSpace(path.Text))
	}
	return paths
}

func findElement(elements []*element, attribute, value string) *element {
	if i := slices.IndexFunc(elements, func(e *element) bool { return e.getAttribute(attribute) == value }); i >= 0 {
		return elements[i]
	}
	return nil
}

func isTrue(text string) bool { return strings.EqualFold(text, "true") }

func isFalse(text string) bool { return strings.EqualFold(text, "false") }

func stripNamespace(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }

// edm finds a model's parts by name.
type edm struct {
	schemas        []*element
	namespaces     map[string]string // by alias
	elementsByName map[string]*element
}

func newEDM(root *element) *edm {
	m := &edm{schemas: root.findFirstChild("DataServices").findChildren("Schema"), namespaces: map[string]string{}, elementsByName: map[string]*element{}}
	for _, schema := range m.schemas {
		m.namespaces[schema.getAttribute("Alias")] = schema.getAttribute("Namespace")
		for _, part := range schema.findChildren("EntityType", "ComplexType", "EnumType", "TypeDefinition", "Association", "EntityContainer") {
			m.elementsByName[schema.getAttribute("Namespace")+"."+part.name()] = part
		}
	}
	// Annotations that stand apart are moved to what they are about.
	for _, schema := range m.schemas {
		for _, annotations := range schema.findChildren("Annotations") {
			owner, member, hasMember := strings.Cut(annotations.getAttribute("Target"), "/")
			target := m.findByName(owner)
			if target != nil && hasMember {
				target = findElement(target.Children, "Name", member)
			}
			if target != nil {
				target.Children = append(target.Children, annotations.findChildren("Annotation")...)
			}
		}
	}
	return m
}

func (m *edm) resolveFullName(name string) string {
	if alias, ok := strings.CutSuffix(name, "."+stripNamespace(name)); ok && m.namespaces[alias] != "" {
		return m.namespaces[alias] + "." + stripNamespace(name)
	}
	return name
}

func (m *edm) findByName(name string) *element { return m.elementsByName[m.resolveFullName(name)] }

// listMembers lists a type's children of some kinds, those of its base types first.
func (m *edm) listMembers(structure *element, kinds ...string) (members []*element) {
	for depth := 0; structure != nil && depth < maxReferenceDepth; depth++ {
		local := slices.DeleteFunc(structure.findChildren(kinds...), func(e *element) bool { return findElement(members, "Name", e.name()) != nil })
		members, structure = append(local, members...), m.findByName(structure.getAttribute("BaseType"))
	}
	return members
}

func findAnnotation(e *element, term string) *element {
	for _, local := range e.findChildren("Annotation") {
		if stripNamespace(local.getAttribute("Term")) == term {
			return local
		}
	}
	return nil
}

func isTagged(e *element, term string) bool {
	return findAnnotation(e, term) != nil && !isFalse(findAnnotation(e, term).getConstant("Bool"))
}

// isAllowedByAnnotation reads a capability from version 4's annotation or from SAP's attribute.
func isAllowedByAnnotation(e *element, term, member, attribute string) bool {
	return !isFalse(findAnnotation(e, term).findMember(member).getConstant("Bool")) && !isFalse(e.getAttribute(attribute))
}

func getDescription(e *element) string {
	for _, text := range []string{
		findAnnotation(e, "Description").getConstant("String"), e.getAttribute("quickinfo"), e.getAttribute("label"),
		findAnnotation(e, "Label").getConstant("String"), e.findFirstChild("Documentation").getConstant("Summary"),
	} {
		if text != "" {
			return text
		}
	}
	return ""
}

func parseItemType(name string) (item string, isCollection bool) {
	item, isCollection = strings.CutPrefix(name, "Collection(")
	return strings.TrimSuffix(item, ")"), isCollection
}

// resolveNavigationTarget is the entity type that a navigation property leads to.
func (m *edm) resolveNavigationTarget(navigation *element) (entity *element, isCollection bool) {
	if association := m.findByName(navigation.getAttribute("Relationship")); association != nil {
		end := findElement(association.findChildren("End"), "Role", navigation.getAttribute("ToRole"))
		return m.findByName(end.getAttribute("Type")), end.getAttribute("Multiplicity") == "*"
	}
	name, isCollection := parseItemType(navigation.getAttribute("Type"))
	return m.findByName(name), isCollection
}
