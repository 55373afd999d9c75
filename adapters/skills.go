package adapters

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"github.com/countersign-mcp/countersign/internal/source"
)

var skillNamePattern = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,63}$`)

// Skill is a short guide to one business task.
type Skill struct {
	Place       source.Node
	Name        string
	Title       string   `yaml:"title"`
	Description string   `yaml:"description"`
	Tools       []string `yaml:"tools"` // a caller must be able to list them all
	Guide       string   `yaml:"guide"`

	App string // empty for an adapter's own
}

func checkSkills(node source.Node, skills map[string]*Skill, tools ...map[string]*Tool) {
	var names []string
	for _, some := range tools {
		names = slices.AppendSeq(names, maps.Keys(some))
	}
	for name, skill := range skills {
		node := node.Key(name)
		if !skillNamePattern.MatchString(name) {
			node.Errorf("skill name %q must be up to 64 small letters, digits, dashes and underscores", name)
		}
		node.RequireKey("description", "when an agent should read it")
		node.RequireKey("tools", "the tools that the task takes")
		node.RequireKey("guide", "the steps, in Markdown")
		if skill == nil {
			continue
		}
		skill.Name, skill.Title = name, cmp.Or(skill.Title, name)
		for i, tool := range skill.Tools {
			node.Key("tools").Index(i).RequireOneOf("tool", tool, names)
		}
	}
}
