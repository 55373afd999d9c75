package config

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/countersign-mcp/countersign/internal/source"
)

var (
	// A line that starts with a key. Any other line belongs to the key above it.
	topLevelKey = regexp.MustCompile(`^["']?([\w.-]+)["']? *:(\s|$)`)
	// data_dir anywhere but in a comment.
	dataDirPattern = regexp.MustCompile(`^[^#]*\bdata_dir\b`)
	// database where it is meant for the ledger. An ERP's settings may have that word too.
	databasePattern = regexp.MustCompile(`^database\b|^[^#]*\bpostgres(ql)?://`)
)

// Basics is the subset of the configuration needed to read the ledger and revoke access.
// A server outlives a faulty file on its last good one, so those must work too.
type Basics struct {
	Path, DataDir string
	Database      string // empty for SQLite
	IsInvalid     bool   // LoadForAdmin refuses the file

	Orgs    map[string]string // names by id
	OrgsErr error             // why there are none

	CheckpointFile string
	CheckpointErr  error // why that is empty
}

// LoadBasics reads each setting apart from the others, also from a file that is not valid YAML.
// It fails only if data_dir or database is in doubt.
func LoadBasics(path string) (*Basics, error) {
	text, err := source.ReadText(path)
	if err != nil {
		return nil, err
	}
	if strings.TrimSpace(text) == "" {
		return nil, source.Diagnostic{File: path, Message: "the file is empty"}
	}
	_, loadErr := LoadForAdmin(path)
	file := partialConfig{
		config: &Config{Path: path}, lines: strings.Split(text, "\n"), isInvalid: loadErr != nil,
		root: source.Parse(path, text, new(source.Diagnostics)),
	}
	b := &Basics{Path: path, IsInvalid: file.isInvalid}
	var diagnostics source.Diagnostics
	_, dir := file.readUnambiguous("data_dir", dataDirPattern, &diagnostics)
	node, database := file.readUnambiguous("database", databasePattern, &diagnostics)
	if len(diagnostics) == 0 {
		checkDatabase(node, database)
	}
	if err := diagnostics.Err(); err != nil {
		return nil, err
	}
	b.DataDir, b.Database = file.config.ResolvePath(cmp.Or(dir, "data")), database
	b.Orgs, b.OrgsErr = file.readOrgs()
	b.CheckpointFile, b.CheckpointErr = file.readCheckpointFile()
	return b, nil
}

// partialConfig is a file that may have faults anywhere.
type partialConfig struct {
	config    *Config // to resolve paths
	lines     []string
	root      source.Node // absent if the file is not YAML; what it reports is ignored
	isInvalid bool
}

func parseTopLevelKey(line string) string {
	if match := topLevelKey.FindStringSubmatch(line); match != nil {
		return match[1]
	}
	return ""
}

// findSetting finds a top-level value. Where the whole file does not yield it, its lines are parsed alone.
func (s partialConfig) findSetting(name string, diagnostics *source.Diagnostics) source.Node {
	parsedNode := s.root.Key(name)
	if parsedNode.IsPresent() {
		return parsedNode.WithDiagnostics(diagnostics)
	}
	settingLines, isInSetting, found := make([]string, len(s.lines)), false, false // the others stay blank, for the line numbers
	for i, line := range s.lines {
		if key := parseTopLevelKey(line); key != "" {
			isInSetting = key == name
		}
		if isInSetting {
			settingLines[i], found = line, true
			// A value that is whole on its line does not depend on what follows it.
			isInSetting = parseTopLevelKey(line) == "" || !source.Parse(s.config.Path, line, new(source.Diagnostics)).Key(name).IsNonEmpty()
		}
	}
	if !found {
		return parsedNode
	}
	return source.Parse(s.config.Path, strings.Join(settingLines, "\n"), diagnostics).Key(name)
}

func (s partialConfig) decodeExpanded(node source.Node) (text string) {
	node.Decode(&text)
	return s.config.expandReferences(node, text)
}

// readUnambiguous never guesses a setting that says where the ledger is, since a block on the wrong ledger stops nobody.
func (s partialConfig) readUnambiguous(name string, hint *regexp.Regexp, diagnostics *source.Diagnostics) (source.Node, string) {
	node, seen := s.findSetting(name, diagnostics), false
	for i, line := range s.lines {
		key := parseTopLevelKey(line)
		_, isSimilar := source.FindNearest(key, []string{name})
		switch {
		case !s.isInvalid:
		case key == name && seen:
			diagnostics.Add(s.config.Path, i+1, "%s is set twice; keep one of them", name)
		case key == name:
			seen = true
		case !node.IsPresent() && (isSimilar || hint.MatchString(line)):
			diagnostics.Add(s.config.Path, i+1, `this may be meant as %s; start the line with "%[1]s: "`, name)
		}
	}
	return node, s.decodeExpanded(node)
}

func (s partialConfig) readOrgs() (map[string]string, error) {
	var diagnostics source.Diagnostics
	var orgNodes map[string]struct{ Place source.Node }
	s.findSetting("orgs", &diagnostics).WithDiagnostics(new(source.Diagnostics)).Decode(&orgNodes)
	if len(orgNodes) == 0 {
		if len(diagnostics) == 0 {
			diagnostics.Add(s.config.Path, 0, "no organisation can be read under orgs")
		}
		return nil, diagnostics.Err()
	}
	names := map[string]string{}
	for id, org := range orgNodes {
		names[id] = cmp.Or(s.decodeExpanded(org.Place.Key("name")), id)
	}
	return names, nil
}

func (s partialConfig) readCheckpointFile() (string, error) {
	var diagnostics source.Diagnostics
	audit := s.findSetting("audit", &diagnostics).WithDiagnostics(new(source.Diagnostics))
	path := s.decodeExpanded(audit.Key("checkpoints").Key("file").WithDiagnostics(&diagnostics))
	if err := diagnostics.Err(); err != nil {
		return "", err
	}
	return s.config.ResolvePath(path), nil
}
