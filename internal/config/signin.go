package config

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/internal/source"
)

// MaxRecheckInterval is how long the identity provider's verification of a user stays valid.
const MaxRecheckInterval = time.Hour

// SignIn says how people prove who they are.
type SignIn struct {
	Place    source.Node
	Local    bool      `yaml:"local"`
	Provider *Provider `yaml:"provider"`
}

// Provider is the company's OpenID provider.
type Provider struct {
	Place        source.Node
	Name         string            `yaml:"name"`
	Issuer       string            `yaml:"issuer"`
	ClientID     string            `yaml:"client_id"`
	ClientSecret string            `yaml:"client_secret"`
	Scopes       []string          `yaml:"scopes"`
	Parameters   map[string]string `yaml:"parameters"`
	SubjectClaim string            `yaml:"subject_claim"`
	GroupsClaim  string            `yaml:"groups_claim"`
	Recheck      time.Duration     `yaml:"recheck"`
	AccessTokens *AccessTokens     `yaml:"access_tokens"`
}

// AccessTokens lets clients present the provider's own JWTs.
type AccessTokens struct {
	Place        source.Node
	Audience     string `yaml:"audience"`
	SubjectClaim string `yaml:"subject_claim"`
}

// OAuth is the built-in authorization server.
type OAuth struct {
	Place             source.Node
	Enabled           bool              `yaml:"enabled"`
	Registration      bool              `yaml:"registration"`
	MetadataDocuments bool              `yaml:"metadata_documents"`
	Clients           map[string]Client `yaml:"clients"`
	AccessTokenTTL    time.Duration     `yaml:"access_token_life"`
	RefreshGrace      time.Duration     `yaml:"refresh_grace"`
}

// Client is an OAuth client that the administrator has registered.
type Client struct {
	Place        source.Node
	Name         string   `yaml:"name"`
	RedirectURIs []string `yaml:"redirect_uris"`
	Secret       string   `yaml:"secret"`
}

var defaultOAuth = OAuth{Enabled: true, Registration: true, MetadataDocuments: true, AccessTokenTTL: 15 * time.Minute, RefreshGrace: time.Minute}

// Network is a range of addresses, or one.
type Network struct{ netip.Prefix }

// UnmarshalText refuses the range of all addresses, which would let anyone choose where they seem to be.
func (n *Network) UnmarshalText(text []byte) (err error) {
	if address, err := netip.ParseAddr(string(text)); err == nil {
		n.Prefix = netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen())
		return nil
	}
	n.Prefix, err = netip.ParsePrefix(string(text))
	if err != nil || n.Bits() == 0 {
		return errors.New("not a reverse proxy's address or range, such as 127.0.0.1 or 10.0.0.0/8")
	}
	return nil
}

// IsLoopback reports whether a host name or address means this machine.
func IsLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback() || strings.EqualFold(host, "localhost")
}

// BaseURL is where people and their clients reach the proxy, which listens on port. It is empty if that is not known.
func (c *Config) BaseURL(port string) string {
	host, configured, _ := net.SplitHostPort(c.Listen)
	if c.PublicURL != "" || !IsLoopback(host) {
		return c.PublicURL
	}
	return "http://" + net.JoinHostPort(host, cmp.Or(port, configured))
}

// DescribeRedirectURIError says why a client may not be sent back to an address, or is empty.
func DescribeRedirectURIError(address string) string {
	parsed, err := url.Parse(address)
	switch {
	case err != nil || parsed.Scheme == "" || parsed.Opaque != "" || parsed.User != nil || strings.Contains(address, "#") || len(address) > 1000:
		return "a redirect URI is an absolute address of up to 1,000 characters, with no login or fragment"
	// Consent shows the host, where a letter that only looks like another would mislead.
	case strings.ContainsFunc(address+parsed.Host, func(r rune) bool { return r <= ' ' || r > '~' }) || strings.Contains(parsed.Host, "%"):
		return "a redirect URI is in ASCII, with no spaces; write an international host in its xn-- form"
	case isSecure(parsed):
		return ""
	// A desktop program has a scheme of its own: by convention a reversed domain, but not for these.
	case strings.Contains(parsed.Scheme, ".") || slices.Contains([]string{"cursor", "vscode", "vscode-insiders"}, parsed.Scheme):
		return ""
	default:
		return "a redirect URI uses https, http on loopback, or a program's own scheme such as com.example.app"
	}
}

func isSecure(address *url.URL) bool {
	return address.Scheme == "https" && address.Hostname() != "" || address.Scheme == "http" && IsLoopback(address.Hostname())
}

func checkSecureURL(node source.Node, address string) *url.URL {
	parsed, err := url.Parse(address)
	if err != nil || address != "" && (!isSecure(parsed) || parsed.User != nil || parsed.RawQuery+parsed.Fragment != "") {
		node.Errorf("this must be an address that starts with https://, or with http:// on loopback, and has no login or query")
		return &url.URL{}
	}
	return parsed
}

func (c *Config) checkSignIn() {
	if public := checkSecureURL(c.Place.Key("public_url"), c.PublicURL); public.Path != "" {
		c.Place.Key("public_url").Errorf("public_url has no path, since clients look for /.well-known at the root; write %s://%s", public.Scheme, public.Host)
	} else if c.PublicURL != "" {
		c.PublicURL = strings.ToLower(strings.TrimSuffix(c.PublicURL, map[string]string{"https": ":443", "http": ":80"}[public.Scheme]))
	}
	if c.OAuth.AccessTokenTTL > time.Hour {
		c.OAuth.Place.Key("access_token_life").Errorf("an access token lasts an hour at most")
	}
	if c.OAuth.RefreshGrace > time.Hour {
		c.OAuth.Place.Key("refresh_grace").Errorf("the grace period is an hour at most")
	}
	for _, client := range c.OAuth.Clients {
		client.Place.RequireKey("redirect_uris", "the addresses to which the client may be sent back")
		for i, address := range client.RedirectURIs {
			if message := DescribeRedirectURIError(address); message != "" {
				client.Place.Key("redirect_uris").Index(i).Errorf("%s", message)
			}
		}
	}
	if c.SignIn.Provider != nil {
		c.checkProvider(c.SignIn.Provider)
	}
}

func (c *Config) checkProvider(p *Provider) {
	if c.BaseURL("") == "" {
		p.Place.Errorf("the provider must know where to send people back; set public_url")
	}
	p.Place.RequireKey("issuer", "the provider's address, exactly as its tokens have it")
	issuer := checkSecureURL(p.Place.Key("issuer"), p.Issuer)
	p.Name, p.Recheck = cmp.Or(p.Name, issuer.Hostname()), cmp.Or(p.Recheck, 15*time.Minute)
	p.SubjectClaim, p.GroupsClaim = cmp.Or(p.SubjectClaim, "sub"), cmp.Or(p.GroupsClaim, "groups")
	if p.Scopes == nil {
		p.Scopes = []string{"openid", "profile", "email", "offline_access"}
	} else if !slices.Contains(p.Scopes, "openid") {
		p.Place.Key("scopes").Errorf("the scopes must include openid")
	}
	if p.Recheck > MaxRecheckInterval {
		p.Place.Key("recheck").Errorf("people are rechecked at least hourly; give 1h or less")
	}
	if tokens := p.AccessTokens; tokens == nil {
		p.Place.RequireKey("client_id", "the id under which the provider knows the proxy")
	} else {
		tokens.Place.RequireKey("audience", "the aud that the provider puts in tokens for this proxy")
		tokens.SubjectClaim = cmp.Or(tokens.SubjectClaim, p.SubjectClaim)
	}
}

func (c *Config) checkGroups(id string, org Org) {
	for group, roles := range org.Groups {
		for i, role := range roles {
			org.Place.Key("groups").Key(group).Index(i).RequireOneOf("role", role, SortedKeys(c.GetOrgRoles(id)))
		}
		if c.orgsByGroup == nil {
			c.orgsByGroup = map[string][]string{}
		}
		c.orgsByGroup[group] = append(c.orgsByGroup[group], id)
	}
}

// ListOrgsForGroups lists the organisations that give one of these groups a role, perhaps more than once.
func (c *Config) ListOrgsForGroups(groups []string) (orgs []string) {
	for _, group := range groups {
		orgs = append(orgs, c.orgsByGroup[group]...)
	}
	return orgs
}

// ListRolesForGroups is the roles that the organisation gives to these groups.
func (o Org) ListRolesForGroups(groups []string) (roles []string) {
	for _, group := range groups {
		roles = append(roles, o.Groups[group]...)
	}
	return roles
}
