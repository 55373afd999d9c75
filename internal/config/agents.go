package config

import (
	"slices"

	"github.com/countersign-mcp/countersign/internal/source"
)

// App is a folder with further tools for an ERP. Each organisation's administrator may install it.
type App struct {
	Place     source.Node
	Directory string `yaml:"folder"`
	ERP       string `yaml:"erp"`
}

// Agents limits how much a model receives at once.
type Agents struct {
	Place          source.Node
	Compact        bool     `yaml:"compact"`
	Pinned         []string `yaml:"pinned"` // in the compact list
	MaxResultBytes int      `yaml:"max_result_bytes"`
}

// ListOrgApps names the apps for an organisation's ERP.
func (c *Config) ListOrgApps(org string) []string {
	return slices.DeleteFunc(SortedKeys(c.Apps), func(app string) bool { return c.Apps[app].ERP != c.Orgs[org].ERP })
}

func (c *Config) checkApps(withERPs bool) {
	for name, app := range c.Apps {
		checkName(app.Place, "app", name)
		app.Place.RequireKey("folder", "the folder that holds its app.yaml")
		app.Place.RequireKey("erp", "the name of an entry under erps")
		if withERPs && app.ERP != "" {
			app.Place.Key("erp").RequireOneOf("ERP", app.ERP, SortedKeys(c.ERPs))
		}
		app.Directory = c.ResolvePath(app.Directory)
		c.Apps[name] = app
	}
}
