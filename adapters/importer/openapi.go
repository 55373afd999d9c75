package importer

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pb33f/libopenapi/datamodel"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/source"
)

const (
	invalidDescriptionMessage = "give an OpenAPI 3, Swagger 2 or OData EDMX description"
	weclapp                   = "x-weclapp" // that vendor's extension
)

var (
	methods   = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "QUERY"}
	origin    = regexp.MustCompile(`^(?:(?:[^/]*:)?//[^/]*|\{[^/]*|[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,}(?::\d+)?)`)
	namespace = regexp.MustCompile(`^(?:[A-Z]\w*\.){2,}`)
	// The segments of a path that say nothing in a tool's name.
	versionSegment = regexp.MustCompile(`(?i)^(?:api|rest|v?[\d.]+)$`)
)

// openAPI reads OpenAPI 3 and Swagger 2, which differ in few places.
type openAPI struct {
	*api
	root                 node
	isSwagger, isWeclapp bool
	bindings             *variableBindings
	targets              map[string]node
	shapes               map[node]*shape
	depth                int                // of the schemas being read
	secured              map[[2]string]bool // the parameters that auth supplies, by location and lower-case name
	sampled              map[*shape]bool    // the replies' shapes that have been searched for numbers
}

func readOpenAPI(description string, bindings *variableBindings) (*api, error) {
	if !utf8.ValidString(description) {
		return nil, errors.New("it is not UTF-8; save it as UTF-8")
	}
	if strings.TrimSpace(description) == "" {
		return nil, errors.New("it is empty; " + invalidDescriptionMessage)
	}
	info, err := datamodel.ExtractSpecInfoWithConfig([]byte(description), &datamodel.DocumentConfiguration{SkipJSONConversion: true})
	if err != nil {
		var diagnostics source.Diagnostics // these name what an editor does not show, such as a tab
		source.Parse("", description, &diagnostics)
		if diagnostics != nil {
			return nil, fmt.Errorf("line %d: %s", diagnostics[0].Line, diagnostics[0].Message)
		}
		return nil, fmt.Errorf("%s; %s", toSingleLine(err.Error(), maxFieldDescriptionLength), invalidDescriptionMessage)
	}
	r := &openAPI{
		api: &api{}, root: newNode(info.RootNode.Content[0]), isSwagger: info.SpecFormat == datamodel.OAS2, bindings: bindings,
		targets: map[string]node{}, shapes: map[node]*shape{}, secured: map[[2]string]bool{}, sampled: map[*shape]bool{},
	}
	r.isWeclapp = strings.Contains(description, weclapp)
	r.title = r.root.getString("info", "title")
	r.readServer()
	r.readSecurity()
	for path, item := range r.root.get("paths").entries() {
		if !strings.HasPrefix(path, "x-") {
			r.readPath(path, item)
		}
	}
	return r.api, nil
}

func (r *openAPI) readServer() {
	host, path := r.getServer(r.root)
	if r.isSwagger {
		path = r.root.getString("basePath")
		if r.root.getString("host") != "" {
			host = append(r.root.getStrings("schemes"), "https")[0] + "://" + r.root.getString("host")
		}
	}
	// What follows a variable that is bound, or that has no default, belongs to each request.
	if open := strings.IndexByte(path, '{'); open >= 0 {
		path = path[:max(strings.LastIndexByte(path[:open], '/'), 0)]
	}
	r.basePath = cleanPath(path)
	if strings.Contains(host, "://") {
		r.server = toSingleLine(FormatLocation(host), maxFieldDescriptionLength)
	}
}

func cleanPath(path string) string {
	path, _, _ = strings.Cut(path, "?")
	if decoded, err := url.PathUnescape(path); err == nil {
		path = decoded
	}
	return strings.TrimRight("/"+strings.TrimLeft(path, "./"), "/")
}

// getServer fills in the first server's variables, but leaves those of its path that name the company.
func (r *openAPI) getServer(owner node) (host, path string) {
	server := append(owner.get("servers").listElements(), node{})[0]
	address := strings.TrimSpace(server.getString("url"))
	pathStart := len(origin.FindString(address))
	fill := func(text string, inPath bool) string {
		return placeholder.ReplaceAllStringFunc(text, func(braced string) string {
			name := braced[1 : len(braced)-1]
			if inPath && r.bindings.getParameterVariable(parameter{name: name, in: "path"}, "") != "" {
				return braced
			}
			return cmp.Or(server.getString("variables", name, "default"), braced)
		})
	}
	address = fill(address[:pathStart], false) + fill(address[pathStart:], true)
	host = origin.FindString(address)
	return host, address[len(host):]
}

func (r *openAPI) readPath(path string, item node) {
	item, err := r.resolveReference(item)
	if err == nil && item.isPresent() && !item.isMapping() {
		err = errors.New("it is not a path item")
	}
	if err != nil {
		r.operations = append(r.operations, &operation{label: path, describedPath: path, method: "GET", name: path, err: err})
	}
	for method, definition := range item.entries() {
		method = strings.ToUpper(method)
		if !slices.Contains(methods, method) {
			continue
		}
		id, route := definition.getString("operationId"), strings.Split(path, "?")[0]
		op := &operation{
			label: method + " " + path, method: method, describedPath: path, groups: definition.getStrings("tags"),
			name: cmp.Or(toCamelCase(id), deriveNameFromPath(method, route)), effect: inferEffect(method, id, route),
			description: joinSentences(toSingleLine(definition.getString("summary"), maxToolDescriptionLength), toSingleLine(definition.getString("description"), maxToolDescriptionLength)),
		}
		if definition.getBool("deprecated") {
			op.description = joinSentences("Deprecated", op.description)
		}
		op.err = r.readOperation(op, item, definition)
		r.operations = append(r.operations, op)
	}
}

// deriveNameFromPath makes getInvoicesById of GET /v1/invoices/{id}.
func deriveNameFromPath(method, path string) string {
	words := []string{method}
	segments := strings.Split(strings.Trim(path, "/"), "/")
	for i, segment := range segments {
		repeatsNext := i+1 < len(segments) && segments[i+1] == "{"+segment+"}"
		if !versionSegment.MatchString(segment) && !repeatsNext {
			words = append(words, namespace.ReplaceAllString(placeholder.ReplaceAllString(segment, " "), ""))
		}
	}
	if last := placeholder.FindStringSubmatch(segments[len(segments)-1]); last != nil {
		words = append(words, "by", last[1])
	}
	return strings.Join(words, " ")
}

func (r *openAPI) readOperation(op *operation, item, definition node) error {
	definition, err := r.resolveReference(definition)
	switch {
	case err != nil:
		return err
	case !definition.isMapping():
		return errors.New("it is not an operation")
	case slices.Index(methods, op.method) > slices.Index(methods, "DELETE"):
		return fmt.Errorf("an adapter sends no %s", op.method)
	}
	prefix, err := r.getPathPrefix(item, definition)
	if err != nil {
		return err
	}
	op.path = prefix + "/" + strings.TrimPrefix(op.describedPath, "/")
	declared, err := r.listDeclaredParameters(item, definition)
	if err != nil {
		return err
	}
	if err := r.readBody(op, definition, declared); err != nil {
		return err
	}
	reply := r.readReplies(op, definition)
	if err := r.readParameters(op, declared, reply); err != nil {
		return err
	}
	if op.effect != adapters.Read && op.method == "GET" {
		op.notes = append(op.notes, "it is a GET, but its name says that it acts, so it is no read")
	}
	return bindParameters(op, r.bindings, len(prefix))
}

// getPathPrefix is what an operation's server has between the adapter's base path and the operation's own.
func (r *openAPI) getPathPrefix(item, definition node) (string, error) {
	host, path := r.getServer(r.root)
	if r.isSwagger {
		path = r.root.getString("basePath")
	}
	for _, owner := range []node{definition, item} {
		if owner.get("servers").listElements() == nil {
			continue
		}
		ownHost, ownPath := r.getServer(owner)
		if ownHost != "" && host != "" && ownHost != host || !hasPathPrefix(cleanPath(ownPath), r.basePath) {
			return "", fmt.Errorf("it is served from another address, %s%s", ownHost, ownPath)
		}
		path = ownPath
		break
	}
	return strings.TrimPrefix(cleanPath(path), r.basePath), nil
}
