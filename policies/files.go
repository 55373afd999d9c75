package policies

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/source"
)

const (
	maxDirectoryDepth = 16
	basePrefix        = "countersign:base/"
)

var misplacedControls = regexp.MustCompile(`(?i)^controls(/.*)?\.(ya?ml|json)(\.txt)?$`)

//go:embed base
var baseFS embed.FS

// policySources is the parsed files of a policy.
type policySources struct {
	base, company  map[string]*ast.Module
	data           map[string]any
	revisionInputs []string      // for the revision
	controls       []source.Node // where the data files set them
	controlFacts   []string      // that they read
	diagnostics    source.Diagnostics

	approverReferences []approverReference
}

// ListFiles lists the files under a policy folder. It follows links and skips hidden names,
// which is how a mounted ConfigMap shows each file once.
func ListFiles(dir string) ([]string, error) { return listFilesRecursively(dir, 0) }

func listFilesRecursively(dir string, depth int) (files []string, err error) {
	if depth > maxDirectoryDepth {
		return nil, fmt.Errorf("%s is more than %d folders deep; look for a link that leads back", dir, maxDirectoryDepth)
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			files = append(files, path)
			continue
		}
		below, err := listFilesRecursively(path, depth+1)
		if err != nil {
			return nil, err
		}
		files = append(files, below...)
	}
	return files, err
}

// File is one Rego or data file of a company's policy.
type File struct {
	Path string `json:"Path"` // as faults name it
	Name string `json:"Name"` // below the policy's root, with slashes
	Text string `json:"Text"`
	App  string `json:"App,omitzero"` // whose rules these are; empty for the company's
}

func isData(name string) bool {
	return slices.Contains([]string{"data.json", "data.yaml", "data.yml"}, strings.ToLower(filepath.Base(name)))
}

func isTest(name string) bool {
	name = strings.ToLower(name)
	return slices.Contains([]string{".rego", ".yaml", ".yml"}, filepath.Ext(name)) && strings.HasSuffix(strings.TrimSuffix(name, filepath.Ext(name)), "_test")
}

// IsRego tells rules from data and tables.
func (f File) IsRego() bool { return strings.EqualFold(filepath.Ext(f.Name), ".rego") }

// ReadDirectory reads the rules and the data under a folder, without its tests.
func ReadDirectory(dir string) ([]File, error) {
	return readDirectory(dir, func(f File) bool { return isData(f.Name) || f.IsRego() && !isTest(f.Name) })
}

// ReadTests reads the Rego tests and the tables under a folder.
func ReadTests(dir string) ([]File, error) {
	return readDirectory(dir, func(f File) bool { return isTest(f.Name) })
}

func readDirectory(dir string, shouldRead func(File) bool) (read []File, _ error) {
	paths, err := ListFiles(dir)
	if err != nil {
		return nil, err
	}
	var diagnostics source.Diagnostics
	for _, path := range paths {
		name := strings.ToLower(filepath.Base(path))
		if strings.HasSuffix(name, ".rego.txt") {
			diagnostics.Add(path, 0, "this would be ignored; rename it to end in .rego, or move it away")
		}
		relative, _ := filepath.Rel(dir, path)
		file := File{Path: path, Name: filepath.ToSlash(relative)}
		if !shouldRead(file) {
			if misplacedControls.MatchString(file.Name) && !isData(name) && !isTest(name) {
				diagnostics.Add(path, 0, "this would be ignored; controls are set in %s/data.yaml", controlsKey)
			}
			continue
		}
		file.Text, err = source.ReadText(path)
		if diagnostic, ok := errors.AsType[source.Diagnostic](err); ok {
			diagnostics = append(diagnostics, diagnostic)
		}
		read = append(read, file)
	}
	return read, diagnostics.Err()
}

func readSources(files []File) *policySources {
	s := &policySources{base: map[string]*ast.Module{}, company: map[string]*ast.Module{}, data: map[string]any{}}
	embedded, _ := fs.Glob(baseFS, "base/*/*.rego")
	for _, path := range embedded {
		text, _ := baseFS.ReadFile(path)
		s.revisionInputs = append(s.revisionInputs, string(text))
		s.parseModule(s.base, basePrefix+strings.TrimPrefix(path, "base/"), string(text))
	}
	for _, file := range files {
		s.revisionInputs = append(s.revisionInputs, file.Name, file.Text)
		if isData(file.Name) {
			s.addData(file)
		} else {
			s.parseModule(s.company, file.Path, file.Text)
		}
	}
	return s
}

func (s *policySources) parseModule(into map[string]*ast.Module, path, text string) {
	module, err := ast.ParseModuleWithOpts(path, text, ast.ParserOptions{RegoVersion: ast.RegoV1, Capabilities: getCapabilities()})
	if err != nil {
		s.reportErrors(path, err)
	} else {
		into[path] = module
	}
}

// reportErrors turns OPA's errors into faults with a remedy.
func (s *policySources) reportErrors(path string, err error) {
	reported, ok := errors.AsType[ast.Errors](err)
	if single, isSingle := errors.AsType[*ast.Error](err); isSingle {
		reported, ok = ast.Errors{single}, true
	}
	if !ok {
		s.diagnostics.Add(path, 1, "%v", err)
	}
	for _, e := range reported {
		file, line := path, 1
		if e.Location != nil {
			file, line = e.Location.File, max(e.Location.Row, 1)
		}
		s.diagnostics.Add(file, line, "%s; %s", e.Message, suggestFix(e))
	}
}

func suggestFix(e *ast.Error) string {
	name, undefined := strings.CutPrefix(e.Message, "undefined function ")
	switch {
	case undefined && ast.BuiltinMap[name] != nil:
		return "a policy cannot use the network, the clock or chance; read input.now, or a fact from the adapter"
	case undefined:
		return "define it, or check its spelling"
	case e.Code == ast.ParseErr:
		return "a file is Rego v1: `package countersign`, then rules such as `deny contains \"message\" if { … }`"
	case e.Code == ast.UnsafeVarErr:
		return "give it a value with := or `some`, or check its spelling"
	case e.Details != nil:
		return strings.Join(strings.Fields(strings.Join(e.Details.Lines(), " ")), " ")
	default:
		return "correct the rule on this line"
	}
}

// addData puts a data file's object where its folder names, as an OPA bundle does.
func (s *policySources) addData(file File) {
	path, directory, text := file.Path, filepath.Dir(filepath.FromSlash(file.Name)), file.Text
	var object map[string]any
	if strings.HasSuffix(strings.ToLower(path), ".json") {
		value, err := jsonvalue.Decode([]byte(text), 100)
		object, _ = value.(map[string]any)
		if err != nil {
			s.diagnostics.Add(path, 0, "not valid JSON: %v", err)
		} else if object == nil {
			s.diagnostics.Add(path, 1, "a data file holds one object; put the value under a key")
		}
	} else {
		source.Parse(path, text, &s.diagnostics).Decode(&object)
	}
	s.findControls(file, filepath.ToSlash(directory), object)
	for ; directory != "."; directory = filepath.Dir(directory) {
		object = map[string]any{filepath.Base(directory): object}
	}
	if object[companyPackage] != nil || object[helperPackage] != nil {
		s.diagnostics.Add(path, 1, "data.%s holds the rules; use another key or folder", companyPackage)
	}
	if conflict := mergeObjects(s.data, object); conflict != "" {
		s.diagnostics.Add(path, 1, "another data file also sets %s; keep one of them", conflict)
	}
}

func mergeObjects(into, from map[string]any) (conflict string) {
	for key, value := range from {
		existing, present := into[key]
		below, wasObject := existing.(map[string]any)
		added, isObject := value.(map[string]any)
		switch {
		case !present:
			into[key] = value
		case !wasObject || !isObject:
			return key
		default:
			if conflict := mergeObjects(below, added); conflict != "" {
				return key + "." + conflict
			}
		}
	}
	return ""
}

func computeRevision(texts []string) string {
	hash := sha256.New()
	for _, text := range texts {
		fmt.Fprintf(hash, "%d:%s", len(text), text)
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}
