package identity

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/internal/config"
)

func TestRedirectsMatchExactlyButForALoopbackPort(t *testing.T) {
	for _, c := range []struct {
		registered, requestedValue string
		expected                   bool
	}{
		{"http://localhost/callback", callback, true},
		{"http://localhost:8787/callback", callback, true},
		{"http://127.0.0.1/", "http://127.0.0.1:33418", true},
		{"http://[::1]/cb?a=1", "http://[::1]:9/cb?a=1", true},
		{"cursor://anysphere.cursor-mcp/oauth/callback", "cursor://anysphere.cursor-mcp/oauth/callback", true},
		{"cursor://anysphere.cursor-mcp/oauth/callback", "cursor://anysphere.cursor-mcp:1/oauth/callback", false},
		{"https://example.com/cb", "https://example.com:8443/cb", false},
		{"https://localhost/cb", "https://localhost:8443/cb", false},
		{"http://[::1]/cb", "http://::1/cb", false},
		{"http://localhost/cb", "http://localhost:1@pages.example/cb", false},
		{"http://localhost/cb", "http://localhost:1/cb/", false},
		{"http://localhost/cb", "http://localhost:1/%63b", false},
	} {
		assertEqual(t, c.requestedValue+" for "+c.registered, (&oauthClient{Redirects: []string{c.registered}}).allowsRedirect(c.requestedValue), c.expected)
	}
}

// Whatever is registered and asked for, the browser goes to the registered place, and consent shows its host truly.
func FuzzRedirectMatching(f *testing.F) {
	addresses := strings.Fields(`http://localhost/cb http://localhost:1/cb http://localhost:1 http://localhost/ http://localhost?a http://localhost:2/?a
		http://127.0.0.1:3/cb http://[::1]/cb http://[::1]:4/cb http://::1/cb http://[::1%25a]/cb http://localhost:/cb http://localhost:1.example/cb
		http://localhost:1\@a.example/cb http://a.example/cb http://a.example:1/cb http://localhoſt/cb HTTP://localhost/cb http://localhost/cb#
		https://a.example/cb https://a.example:443/cb https://а.example/cb https://%D0%B0.example/cb com.example.app:/cb javascript://a/%0a1`)
	for _, registered := range addresses {
		for _, requestedValue := range addresses {
			f.Add(registered, requestedValue)
		}
	}
	f.Fuzz(func(t *testing.T, registered, requestedValue string) {
		client := &oauthClient{Redirects: []string{registered}}
		if client.check() != nil {
			return
		}
		assertEqual(t, "it matches itself", client.allowsRedirect(registered), true)
		if !client.allowsRedirect(requestedValue) {
			return
		}
		if host, _ := (Consent{Redirect: requestedValue}).Destination(); strings.ContainsFunc(host, func(r rune) bool { return r <= ' ' || r > '~' }) {
			t.Errorf("consent would show %+q", host)
		}
		position := func(address string) [3]string {
			parsed, err := url.Parse(address)
			if err != nil || parsed.User != nil || parsed.Scheme != "http" || !config.IsLoopback(parsed.Hostname()) {
				return [3]string{address}
			}
			return [3]string{parsed.Hostname(), strings.TrimPrefix(parsed.EscapedPath(), "/"), parsed.RawQuery}
		}
		assertEqual(t, requestedValue+" for "+registered, position(requestedValue), position(registered))
	})
}

func TestTakingAClientOutHoldsFromTheNextRequest(t *testing.T) {
	r := newFixture(t)
	registered := r.request(http.MethodPost, registerPath, `{"redirect_uris":["`+callback+`"]}`).ClientID
	clients := [3]string{"ours", registered, r.online().publish("/client", "")}
	var tokens [3]string
	for i, client := range clients {
		tokens[i] = r.connect(client).Access
	}
	serving := func() [3]bool {
		return [3]bool{r.isTokenAccepted(tokens[0]), r.isTokenAccepted(tokens[1]), r.isTokenAccepted(tokens[2])}
	}
	assertEqual(t, "at first", serving(), [3]bool{true, true, true})
	r.settings.OAuth.Clients = nil
	assertEqual(t, "without the static client", serving(), [3]bool{false, true, true})
	r.settings.OAuth.Registration = false
	assertEqual(t, "without registration", serving(), [3]bool{false, false, true})
	r.settings.OAuth.MetadataDocuments = false
	assertEqual(t, "without documents", serving(), [3]bool{})
}
