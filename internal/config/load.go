package config

import (
	"cmp"
	"maps"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/countersign-mcp/countersign/internal/source"
	"github.com/countersign-mcp/countersign/ratelimit"
)

var (
	identifier  = regexp.MustCompile(`^[\pL\pN][\pL\pN_.-]*$`)
	postgresURL = regexp.MustCompile(`^postgres(ql)?://`)
	valuePath   = regexp.MustCompile(`^(args|facts)\.[^.\s]+$`)
)

// Load reads a configuration for serving. Its error lists every fault.
func Load(path string) (*Config, error) { return load(path) }

// LoadForAdmin reads a configuration for a command that only works on the ledger,
// and so needs none of the variables that reach ERPs and webhooks.
func LoadForAdmin(path string) (*Config, error) {
	return load(path, "erps", "bundle", "audit", "approvals", "oauth", "trusted_proxies", "redis", "sign_in", "listen", "public_url")
}

// LoadForLinks is LoadForAdmin for a command that also prints a link to the proxy's pages.
func LoadForLinks(path string) (*Config, error) {
	return load(path, "erps", "bundle", "audit", "approvals", "oauth", "trusted_proxies", "redis", "sign_in.provider")
}

// LoadForPolicy reads what a policy is checked against, and so needs no ERP's address or secrets.
func LoadForPolicy(path string) (*Config, error) {
	return load(path, erpKeysExceptAdapter, "database", "bundle.url", "bundle.token", "audit", "approvals", "oauth", "trusted_proxies", "redis", "sign_in.provider", "listen", "public_url")
}

const erpKeysExceptAdapter = "erps.*"

func load(path string, unused ...string) (*Config, error) {
	text, err := source.ReadText(path)
	if err != nil {
		return nil, err
	}
	var diagnostics source.Diagnostics
	root := source.Parse(path, text, &diagnostics)
	for _, dotted := range unused {
		node := root
		for key := range strings.SplitSeq(dotted, ".") {
			node = node.Key(key)
		}
		node.Drop()
	}
	if unused != nil {
		dropServing(root)
	}
	if slices.Contains(unused, erpKeysExceptAdapter) {
		for _, name := range root.Key("erps").Keys() {
			erp := root.Key("erps").Key(name)
			for _, key := range slices.DeleteFunc(erp.Keys(), func(key string) bool { return key == "adapter" }) {
				erp.Key(key).Drop()
			}
		}
	}
	c := &Config{
		Path: path, Listen: "127.0.0.1:8080", DataDir: "data", Denials: "result", Serving: defaultServing,
		SignIn: SignIn{Local: true}, OAuth: defaultOAuth, Approvals: defaultApprovals, Agents: Agents{MaxResultBytes: 150_000},
		RateLimits: RateLimits{
			Connection: ratelimit.Rate{PerSecond: 10, Burst: 100}, Caller: ratelimit.Rate{PerSecond: 20, Burst: 200},
			ArgumentBytes: ratelimit.Rate{PerSecond: 16 << 10, Burst: 8 << 20},
		},
	}
	root.Rewrite(c.expandReferences)
	root.Decode(c)
	if len(diagnostics) == 0 {
		c.fillDefaults()
		c.check(unused)
	}
	if err := diagnostics.Err(); err != nil {
		return nil, err
	}
	return c, nil
}

// ResolvePath makes a path relative to the configuration file.
func (c *Config) ResolvePath(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(c.Path), path)
}

func (c *Config) fillDefaults() {
	c.DataDir, c.Policies = c.ResolvePath(cmp.Or(c.DataDir, "data")), c.ResolvePath(c.Policies)
	c.Shadow = c.ResolvePath(c.Shadow)
	c.PublicURL = strings.TrimRight(c.PublicURL, "/")
	checkpoints, list := &c.Audit.Checkpoints, &c.RateLimits.List
	checkpoints.File, checkpoints.Interval = c.ResolvePath(checkpoints.File), cmp.Or(checkpoints.Interval, time.Minute)
	list.PerSecond, list.Burst = cmp.Or(list.PerSecond, c.RateLimits.Connection.PerSecond), cmp.Or(list.Burst, c.RateLimits.Connection.Burst)
	for name, erp := range c.ERPs {
		erp.TLS.CAFile, erp.TLS.CertFile, erp.TLS.KeyFile = c.ResolvePath(erp.TLS.CAFile), c.ResolvePath(erp.TLS.CertFile), c.ResolvePath(erp.TLS.KeyFile)
		c.ERPs[name] = erp
	}
	for id, org := range c.Orgs {
		org.Name, org.Timezone.Location = cmp.Or(org.Name, id), cmp.Or(org.Timezone.Location, time.UTC)
		c.Orgs[id] = org
	}
}

// GetOrgRoles is the roles that an organisation has.
func (c *Config) GetOrgRoles(org string) map[string]Role {
	roles := map[string]Role{}
	maps.Copy(roles, c.Roles)
	maps.Copy(roles, c.Orgs[org].Roles)
	return roles
}

func (c *Config) check(unused []string) {
	node := c.Place
	if !isListenAddress(c.Listen) {
		node.Key("listen").Errorf("listen must be a host and a port, such as 127.0.0.1:8080")
	}
	checkDatabase(node.Key("database"), c.Database)
	if err := ratelimit.CheckURL(c.Redis); c.Redis != "" && err != nil {
		node.Key("redis").Errorf("%v", err)
	}
	c.checkSignIn()
	c.checkServing()
	c.checkApprovals()
	c.checkBundle(unused)
	c.checkApps(!slices.Contains(unused, "erps"))
	checkURL(c.Audit.Checkpoints.Place.Key("webhook"), c.Audit.Checkpoints.Webhook)
	node.Key("denials").RequireOneOf("form of denials", c.Denials, []string{"result", "error"})
	node.RequireKey("orgs", "at least one organisation, with its erp")
	for _, erp := range c.ERPs {
		erp.Place.RequireKey("adapter", "a file, or the name of a shipped adapter")
		if unused == nil {
			erp.Place.RequireKey("url", "the ERP's address")
		}
	}
	checkRoles(c.Roles)
	for id, org := range c.Orgs {
		checkName(org.Place, "organisation", id)
		if org.ERP == "" {
			org.Place.RequireKey("erp", "the name of an entry under erps")
		} else if !slices.Contains(unused, "erps") {
			org.Place.Key("erp").RequireOneOf("ERP", org.ERP, SortedKeys(c.ERPs))
		}
		c.checkGroups(id, org)
		if org.Roles != nil {
			checkRoles(c.GetOrgRoles(id))
		}
	}
	for name, budget := range c.Budgets {
		checkName(node.Key("budgets").Key(name), "budget", name)
		if budget == nil {
			node.Key("budgets").Key(name).Errorf("budget %q is empty; give it a limit and per", name)
		} else {
			c.checkBudget(budget)
		}
	}
}

// SortedKeys lists a map's keys in order.
func SortedKeys[T any](named map[string]T) []string { return slices.Sorted(maps.Keys(named)) }

func checkName(node source.Node, kind, name string) {
	if !identifier.MatchString(name) || utf8.RuneCountInString(name) > 64 {
		node.Errorf("%s %q must be named with up to 64 letters, digits, dots, dashes and underscores", kind, name)
	}
}

func checkURL(node source.Node, address string) {
	if parsed, err := url.Parse(address); address != "" && (err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https") {
		node.Errorf("this must be an address that starts with https:// or http://")
	}
}

// checkDatabase refuses an empty value too: an unset variable must not lead a command to another ledger than the server's.
func checkDatabase(node source.Node, address string) {
	if node.IsPresent() && !postgresURL.MatchString(address) {
		node.Errorf("database must be a URL such as postgres://USER:PASSWORD@HOST:5432/NAME; for SQLite, leave the key out")
	}
}

func checkRoles(roles map[string]Role) {
	names, visited := SortedKeys(roles), map[string]bool{}
	var visit func(name string, ancestors []string)
	visit = func(name string, ancestors []string) {
		role := roles[name]
		if slices.Contains(ancestors, name) {
			role.Place.Errorf("role %q inherits itself, through %s; remove one link", name, strings.Join(ancestors, " > "))
			return
		}
		if visited[name] {
			return
		}
		visited[name] = true
		checkName(role.Place, "role", name)
		for i, parent := range role.Inherits {
			if role.Place.Key("inherits").Index(i).RequireOneOf("role", parent, names) {
				visit(parent, append(ancestors, name))
			}
		}
	}
	for _, name := range names {
		visit(name, nil)
	}
}

func (c *Config) checkBudget(budget *Budget) {
	node := budget.Place
	node.RequireKey("limit", "an amount for each unit, such as {calls: 1000} or {EUR: 5000}")
	node.RequireKey("per", "day, month, year or a duration such as 24h")
	budget.Each, budget.Over = cmp.Or(budget.Each, "org"), cmp.Or(budget.Over, "refuse")
	node.Key("each").RequireOneOf("value of each", budget.Each, []string{"org", "person", "caller"})
	node.Key("over").RequireOneOf("value of over", budget.Over, []string{"refuse", "approval"})
	roles := SortedKeys(c.Roles)
	for _, org := range c.Orgs {
		roles = append(roles, SortedKeys(org.Roles)...)
	}
	if budget.Role != "" {
		node.Key("role").RequireOneOf("role", budget.Role, roles)
	}
	for i, org := range budget.Orgs {
		node.Key("orgs").Index(i).RequireOneOf("organisation", org, SortedKeys(c.Orgs))
	}
	for key, path := range map[string]string{"amount": budget.Amount, "currency": budget.Currency} {
		if path != "" && !valuePath.MatchString(path) {
			node.Key(key).Errorf("%s must name an argument or a fact, such as args.amount or facts.currency", key)
		}
	}
	for unit, limit := range budget.Limit {
		if limit.Sign() < 0 || !node.Key("limit").Key(unit).IsPresent() {
			node.Key("limit").Key(unit).Errorf("the limit for %s must be zero or more", unit)
		}
		if (unit == "calls") != (budget.Amount == "") {
			node.Key("limit").Errorf("a limit in calls has no amount, and any other unit needs one, such as amount: args.amount")
		}
	}
	if budget.Amount != "" {
		node.RequireKey("tools", "the tools whose amounts count")
	}
	if len(budget.Limit) > 1 {
		node.RequireKey("currency", "the argument or fact that holds the unit, such as facts.currency")
	}
}
