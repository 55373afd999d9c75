package config

import (
	"cmp"
	"os"
	"regexp"
	"strings"

	"github.com/countersign-mcp/countersign/internal/source"
)

// referencePattern is ${file:PATH}, whose path may hold a ${NAME}, or ${NAME} with an optional default.
var referencePattern = regexp.MustCompile(`\$?\$\{(?:file:((?:\$\{\w+\}|[^{}\n])+)|([A-Za-z_][A-Za-z0-9_]*)(:-[^}]*)?)\}`)

// expandReferences fills in a value's references. What they bring in is not expanded again.
func (c *Config) expandReferences(node source.Node, text string) string {
	return referencePattern.ReplaceAllStringFunc(text, func(found string) string {
		if escaped, ok := strings.CutPrefix(found, "$$"); ok {
			return "$" + escaped
		}
		parts := referencePattern.FindStringSubmatch(found)
		file, name, fallback := parts[1], parts[2], parts[3]
		if file != "" {
			return ReadSecret(node, c.resolveIncludePath(file))
		}
		value := os.Getenv(name)
		if value == "" && fallback == "" {
			node.Errorf("the environment variable %s is not set; set it, or write ${%[1]s:-default}", name)
		}
		return cmp.Or(value, strings.TrimPrefix(fallback, ":-"))
	})
}

func (c *Config) resolveIncludePath(file string) string {
	return c.ResolvePath(os.ExpandEnv(strings.TrimSpace(file)))
}

// ReadSecret reads a file that a value names, without the blank space around its text. It is empty after a fault.
func ReadSecret(node source.Node, path string) string {
	text, err := source.ReadText(path)
	text = strings.TrimSpace(text)
	if err != nil {
		node.Errorf("%v; check the path, which is relative to this file, and who may read it", err)
	} else if text == "" {
		node.Errorf("%s is empty; put the value in it", path)
	}
	return text
}

// ListIncludedFiles lists the files that a configuration's values are read from, also if it has faults.
func ListIncludedFiles(path string) (files []string) {
	text, _ := source.ReadText(path) // loading reports that
	for _, parts := range referencePattern.FindAllStringSubmatch(text, -1) {
		if parts[1] != "" {
			files = append(files, (&Config{Path: path}).resolveIncludePath(parts[1]))
		}
	}
	return files
}
