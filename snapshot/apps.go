package snapshot

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/source"
	"github.com/countersign-mcp/countersign/policies"
)

// erpResources is what one ERP has: its adapter's tools and skills, and those of its apps.
type erpResources struct {
	adapter *adapters.Adapter
	tools   map[string]*adapters.Tool
	skills  map[string]*adapters.Skill
	apps    map[string]*adapters.App
	rules   []policies.File // of the apps
}

func loadERPResources(c *config.Config) (map[string]*erpResources, error) {
	var diagnostics source.Diagnostics
	loaded, err := loadAdapters(c, &diagnostics)
	if err != nil {
		return nil, err
	}
	resourcesByERP := map[string]*erpResources{}
	for name, settings := range c.ERPs {
		adapter := loaded[settings.Adapter]
		resourcesByERP[name] = &erpResources{adapter: adapter, tools: maps.Clone(adapter.Tools), skills: map[string]*adapters.Skill{}, apps: map[string]*adapters.App{}}
		maps.Copy(resourcesByERP[name].skills, adapter.Skills)
	}
	for _, name := range config.SortedKeys(c.Apps) {
		err = errors.Join(err, resourcesByERP[c.Apps[name].ERP].addApp(name, c.Apps[name].Directory, &diagnostics))
	}
	return resourcesByERP, errors.Join(err, diagnostics.Err())
}

func (o *erpResources) addApp(name, directory string, diagnostics *source.Diagnostics) error {
	app, err := o.adapter.LoadApp(name, filepath.Join(directory, adapters.AppFile))
	if err != nil {
		return err
	}
	o.apps[name] = app
	namesByLowercase := map[string]string{}
	for existing := range o.tools {
		namesByLowercase[strings.ToLower(existing)] = existing
	}
	for _, tool := range app.Tools {
		if existing := namesByLowercase[strings.ToLower(tool.Name)]; existing != "" {
			tool.Place.WithDiagnostics(diagnostics).Errorf("tool name %q collides with %s at %s; choose another", tool.Name, existing, o.tools[existing].Place)
		}
		o.tools[tool.Name] = tool
	}
	for _, skill := range app.Skills {
		if existing := o.skills[skill.Name]; existing != nil {
			skill.Place.WithDiagnostics(diagnostics).Errorf("skill name %q collides with the one at %s; choose another", skill.Name, existing.Place)
		}
		o.skills[skill.Name] = skill
	}
	rules := filepath.Join(directory, "policies")
	if _, err := os.Stat(rules); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	files, err := policies.ReadDirectory(rules)
	for _, file := range files {
		file.App = name
		o.rules = append(o.rules, file)
	}
	return err
}

// listVars is what the adapter and its apps read of each organisation.
func (o *erpResources) listVars() []string {
	vars := slices.Clone(o.adapter.Vars)
	for _, app := range o.apps {
		vars = append(vars, app.Vars...)
	}
	return vars
}
