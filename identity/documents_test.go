package identity

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

func (r *fixture) makeStale(id string) {
	cached, _ := r.documents.Get(id)
	r.documents.Add(id, document{cached.client, time.Now()})
}

func TestDocumentWithoutPortsServesAnyLoopbackPort(t *testing.T) {
	r := newFixture(t)
	id := r.online().publish("/code", `,"token_endpoint_auth_method":"none"`)
	for _, redirect := range []string{callback, "http://127.0.0.1:7/callback", "http://localhost/callback"} {
		consent := r.consent(id, redirect)
		assertEqual(t, "consent", [3]string{consent.ClientName, consent.VouchedBy, consent.Redirect}, [3]string{"Agent", "example.com", redirect})
	}
	for _, redirect := range []string{"http://localhost:7/other", "http://[::1]:7/callback", site + "/callback"} {
		actual := r.authorize(id, redirect)
		assertEqual(t, redirect, fmt.Sprint(actual.status, actual.location), "400")
	}
	assertEqual(t, "its token, once refreshed", r.isTokenAccepted(r.renew(id, r.connect(id).Refresh).Access), true)
}

func TestDocumentIsCachedByItsHeaders(t *testing.T) {
	r := newFixture(t)
	n := r.online()
	for i, c := range []struct {
		header string
		ttl    time.Duration
	}{
		{"", time.Hour}, {"public, max-age=300", 5 * time.Minute}, {"max-age=300, no-transform", 5 * time.Minute}, {"s-maxage=9", time.Hour},
		{"max-age=0", time.Minute}, {"No-Store, max-age=300", time.Minute}, {"max-age=31536000", 24 * time.Hour},
	} {
		path := fmt.Sprint("/client", i)
		id := n.serve(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Cache-Control", c.header)
			fmt.Fprint(w, newDocument(path, ""))
		})
		r.connect(id)
		cached, _ := r.documents.Get(id)
		assertEqual(t, c.header, time.Until(cached.stale).Round(time.Minute), c.ttl)
		assertEqual(t, "fetches for one sign-in", n.getHitCount(path), 1)

		n.serve(path, text(strings.ReplaceAll(newDocument(path, ""), "/callback", "/moved")))
		r.makeStale(id)
		assertEqual(t, "a redirect that has left the document", r.authorize(id, callback).status, http.StatusBadRequest)
	}
}

func TestBadDocumentsAreRejectedAndNotCached(t *testing.T) {
	r := newFixture(t)
	n := r.online()
	good := newDocument("/client", "")
	for name, page := range map[string]http.HandlerFunc{
		"another's id":      text(newDocument("/other", "")),
		"nearly its id":     text(newDocument("/client/", "")),
		"two ids":           text(newDocument("/client", `,"client_id":"`+site+`/client"`)),
		"oversized":         text(newDocument("/client", `,"filler":"`+strings.Repeat("x", maxDocumentBytes)+`"`)),
		"oversized padding": text(good + strings.Repeat(" ", maxDocumentBytes)),
		"a page":            text("<html>"),
		"no redirects":      text(`{"client_id":"` + site + `/client"}`),
		"a bad redirect":    text(strings.Replace(good, "127.0.0.1", "pages.example", 1)),
		"a shared secret":   text(newDocument("/client", `,"token_endpoint_auth_method":"client_secret_basic"`)),
		"keys in the clear": text(newDocument("/client", `,"token_endpoint_auth_method":"private_key_jwt","jwks_uri":"http://example.com/keys"`)),
		"no keys":           text(newDocument("/client", `,"token_endpoint_auth_methods_supported":["private_key_jwt"]`)),
		"missing":           http.NotFound,
	} {
		actual := r.authorize(n.serve("/client", page), callback)
		assertEqual(t, name, actual.Error+actual.location, "invalid_client")
	}
	assertEqual(t, "once mended", r.consent(n.serve("/client", text(good)), callback).ClientName, "Agent")
}

func TestMalformedIDIsNotFetched(t *testing.T) {
	r := newFixture(t)
	n := r.online()
	for _, id := range []string{
		site, site + "/", site + "/?a", site + "/a/../b", site + "/a/%2e%2e/b", site + "/a#b", site + ":8443/a", "https://user@example.com/a",
		"https://ex\u0430mple.com/a", "https://ex%D0%B0mple.com/a", "https:///a", "http://example.com/a", site + "/" + strings.Repeat("a", 501),
	} {
		assertEqual(t, id, r.authorize(id, callback).Error, "invalid_client")
	}
	r.settings.OAuth.MetadataDocuments = false
	assertEqual(t, "switched off", r.authorize(n.publish("/client", ""), callback).Error, "invalid_client")
	assertEqual(t, "dials", len(n.dialled), 0)
}

func TestClientKeepsItsTokensWhileItsDocumentIsUnavailable(t *testing.T) {
	r := newFixture(t)
	n := r.online()
	id := n.publish("/client", "")
	tokens := r.connect(id)
	r.makeStale(id)
	for name, page := range map[string]http.HandlerFunc{
		"failing": status(http.StatusBadGateway),
		"busy":    status(http.StatusTooManyRequests),
		"cut off": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "500")
			fmt.Fprint(w, `{"client_id":`)
		},
	} {
		assertEqual(t, name, r.renew(n.serve("/client", page), tokens.Refresh).status, http.StatusServiceUnavailable)
	}
	assertEqual(t, "back", r.renew(n.publish("/client", ""), tokens.Refresh).status, http.StatusOK)
}

func TestAnonymousClientsCannotUseUpTheFetchesOfAConnectedClient(t *testing.T) {
	r := newFixture(t)
	id := r.online().publish("/client", "")
	tokens := r.connect(id)
	r.documents.Purge()
	// A refresh token speaks only for its own client.
	for i := 0; r.renew(fmt.Sprint(site, "/made-up", i), tokens.Refresh).status != http.StatusTooManyRequests; i++ {
		if i == 200 {
			t.Fatal("fetches are not limited")
		}
	}
	assertEqual(t, "the refresh", r.renew(id, tokens.Refresh).status, http.StatusOK)
}
