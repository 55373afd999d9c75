// Package config reads countersign.yaml. docs/configuration.md describes it.
//
// Load expands variable and file references, applies defaults and reports all validation errors.
// The LoadFor variants require only the settings that their commands use, and LoadBasics
// reads the ledger's location even from an invalid file.
package config

import (
	"errors"
	"time"
	_ "time/tzdata" // the image has no zone files

	"github.com/countersign-mcp/countersign/internal/budget"
	"github.com/countersign-mcp/countersign/internal/money"
	"github.com/countersign-mcp/countersign/internal/source"
	"github.com/countersign-mcp/countersign/ratelimit"
)

// Config is a checked configuration, with its defaults filled in and its paths resolved.
type Config struct {
	Place      source.Node
	Listen     string             `yaml:"listen"`
	PublicURL  string             `yaml:"public_url"`
	DataDir    string             `yaml:"data_dir"`
	Database   string             `yaml:"database"` // a PostgreSQL URL, in place of the SQLite file
	Redis      string             `yaml:"redis"`
	Policies   string             `yaml:"policies"`
	Shadow     string             `yaml:"shadow"` // a folder with a draft
	Bundle     *Bundle            `yaml:"bundle"`
	Denials    string             `yaml:"denials"`
	ERPs       map[string]ERP     `yaml:"erps"`
	Apps       map[string]App     `yaml:"apps"`
	Agents     Agents             `yaml:"agents"`
	Orgs       map[string]Org     `yaml:"orgs"`
	Roles      map[string]Role    `yaml:"roles"`
	RateLimits RateLimits         `yaml:"rate_limits"`
	Budgets    map[string]*Budget `yaml:"budgets"`
	SignIn     SignIn             `yaml:"sign_in"`
	OAuth      OAuth              `yaml:"oauth"`
	Approvals  Approvals          `yaml:"approvals"`
	Audit      Audit              `yaml:"audit"`

	TrustedProxies []Network `yaml:"trusted_proxies"` // whose X-Forwarded-For is believed

	Serving

	Path string

	orgsByGroup map[string][]string
}

// ERP says how to reach one system.
type ERP struct {
	Place          source.Node
	Adapter        string            `yaml:"adapter"`
	URL            string            `yaml:"url"`
	MaxConcurrent  int               `yaml:"max_concurrent"`
	MaxQueued      int               `yaml:"max_queued"`
	MaxWait        time.Duration     `yaml:"max_wait"`
	ReadAttempts   int               `yaml:"read_attempts"`
	Breaker        Breaker           `yaml:"breaker"`
	TLS            ERPTLS            `yaml:"tls"`
	MaxReplyBytes  int               `yaml:"max_reply_bytes"`
	Timeout        time.Duration     `yaml:"timeout"`
	Secrets        map[string]string `yaml:"secrets"`
	PersonalLogins bool              `yaml:"personal_logins"`
}

// Breaker configures the circuit breaker for an unresponsive ERP.
type Breaker struct {
	Failures int           `yaml:"failures"`
	Pause    time.Duration `yaml:"pause"`
}

// ERPTLS names the files for a private authority and for mutual TLS.
type ERPTLS struct {
	CAFile     string `yaml:"ca_file"`
	CertFile   string `yaml:"cert_file"`
	KeyFile    string `yaml:"key_file"`
	ServerName string `yaml:"server_name"`
}

// Org is a company, or one of its legal entities, in one ERP.
type Org struct {
	Place    source.Node         `json:"Place"`
	Name     string              `yaml:"name" json:"Name"`
	ERP      string              `yaml:"erp" json:"ERP"`
	Timezone Zone                `yaml:"timezone" json:"Timezone"`
	Vars     map[string]any      `yaml:"vars" json:"Vars"`
	Roles    map[string]Role     `yaml:"roles" json:"Roles"`   // added to the shared ones, or in their place
	Groups   map[string][]string `yaml:"groups" json:"Groups"` // the provider's, to roles
}

// Zone is a time zone by its IANA name.
type Zone struct{ *time.Location }

// UnmarshalText refuses Local, which would differ between machines.
func (z *Zone) UnmarshalText(text []byte) (err error) {
	z.Location, err = time.LoadLocation(string(text))
	if err != nil || z.Location == time.Local {
		return errors.New("not a time zone such as Europe/Madrid or UTC")
	}
	return nil
}

// MarshalText is the name.
func (z Zone) MarshalText() ([]byte, error) { return []byte(z.String()), nil }

// Role is a named set of permissions.
type Role struct {
	Place    source.Node `json:"Place"`
	Inherits []string    `yaml:"inherits" json:"Inherits"`
	Grants   []string    `yaml:"grants" json:"Grants"`
}

// RateLimits are the buckets that every caller has.
type RateLimits struct {
	Connection ratelimit.Rate `yaml:"connection"`
	Caller     ratelimit.Rate `yaml:"caller"`
	List       ratelimit.Rate `yaml:"list"`

	ArgumentBytes ratelimit.Rate `yaml:"argument_bytes"` // per caller; one token is one byte that the audit log may store
}

// Budget limits calls or money without a Rego rule.
type Budget struct {
	Place    source.Node              `json:"Place"`
	Orgs     []string                 `yaml:"orgs" json:"Orgs"`
	Role     string                   `yaml:"role" json:"Role"`
	Caller   string                   `yaml:"caller" json:"Caller"`
	Each     string                   `yaml:"each" json:"Each"`
	Tools    []string                 `yaml:"tools" json:"Tools"`
	Amount   string                   `yaml:"amount" json:"Amount"`
	Currency string                   `yaml:"currency" json:"Currency"`
	Limit    map[string]money.Decimal `yaml:"limit" json:"Limit"`
	Per      budget.Window            `yaml:"per" json:"Per"`
	Over     string                   `yaml:"over" json:"Over"`
}

// Audit says how long details are kept, and where checkpoints go.
type Audit struct {
	Retention   time.Duration `yaml:"retention"`
	Checkpoints Checkpoints   `yaml:"checkpoints"`
}

// Checkpoints are sent outside the operator's reach, so that a rewritten log shows.
type Checkpoints struct {
	Place    source.Node
	File     string        `yaml:"file"`
	Webhook  string        `yaml:"webhook"`
	Interval time.Duration `yaml:"every"`
}
