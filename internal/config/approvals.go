package config

import (
	"cmp"
	"encoding/base64"
	"net/mail"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/internal/source"
)

// Approvals bounds the requests that wait for people, and says how people hear of them.
type Approvals struct {
	Place        source.Node
	Expiry       time.Duration `yaml:"expiry"`
	MaxPending   int           `yaml:"max_pending"` // of each caller
	SignInWithin time.Duration `yaml:"sign_in_within"`
	Webhooks     []*Webhook    `yaml:"webhooks"`
	Email        *Email        `yaml:"email"`
}

// Webhook is told of each request.
type Webhook struct {
	Place  source.Node
	URL    string   `yaml:"url"`
	Secret string   `yaml:"secret"`
	Format string   `yaml:"format"`
	Orgs   []string `yaml:"orgs"` // all, if empty
}

// Key decodes the secret, which is written as Standard Webhooks has it. It is empty if there is none.
func (w *Webhook) Key() []byte {
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(w.Secret, "whsec_"))
	if err != nil {
		return nil
	}
	return key
}

// Email is the SMTP server through which each approver is told.
type Email struct {
	Place    source.Node
	Host     string `yaml:"host"`
	Port     int    `yaml:"port"`
	TLS      string `yaml:"tls"`
	From     string `yaml:"from"`
	Username string `yaml:"username"`
	Password string `yaml:"password"`
}

var defaultApprovals = Approvals{Expiry: 24 * time.Hour, MaxPending: 20, SignInWithin: 15 * time.Minute}

func (c *Config) checkApprovals() {
	for i, hook := range c.Approvals.Webhooks {
		node := c.Approvals.Place.Key("webhooks").Index(i)
		node.RequireKey("url", "the address that notices are posted to")
		if hook == nil {
			continue
		}
		checkURL(node.Key("url"), hook.URL)
		hook.Format = cmp.Or(hook.Format, "json")
		node.Key("format").RequireOneOf("format", hook.Format, []string{"json", "slack"})
		if (hook.Format == "json" || hook.Secret != "") && len(hook.Key()) < 24 {
			node.Key("secret").Errorf("the secret that signs notices must be 24 or more bytes in base64; make one with: openssl rand -base64 32")
		}
		for j, org := range hook.Orgs {
			node.Key("orgs").Index(j).RequireOneOf("organisation", org, SortedKeys(c.Orgs))
		}
	}
	if email := c.Approvals.Email; email != nil {
		email.check()
	}
}

func (e *Email) check() {
	ports := map[string]int{"starttls": 587, "implicit": 465, "none": 25}
	e.TLS = cmp.Or(e.TLS, "starttls")
	e.Port = cmp.Or(e.Port, ports[e.TLS])
	e.Place.Key("tls").RequireOneOf("value of tls", e.TLS, SortedKeys(ports))
	e.Place.RequireKey("host", "the SMTP server's name")
	if strings.Count(e.Host, ":") == 1 || strings.Contains(e.Host, "/") {
		e.Place.Key("host").Errorf("host is a name alone, such as mail.example.com; its port goes under port")
	}
	if _, err := mail.ParseAddress(e.From); err != nil {
		e.Place.Key("from").Errorf("from must be the sender's address, such as Countersign <approvals@example.com>")
	}
	if e.Password != "" && e.TLS == "none" {
		e.Place.Key("tls").Errorf("a password would cross the network in the clear; use tls: starttls or implicit")
	}
}
