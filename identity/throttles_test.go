package identity

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

const password = "a long enough password"

func isThrottled(err error) bool { return errors.As(err, new(*Throttled)) }

// countAllowed counts the attempts before the first that is throttled.
func countAllowed(t *testing.T, attempt func(i int) (throttled bool)) int {
	for i := range 1000 {
		if attempt(i) {
			return i
		}
	}
	t.Fatal("never throttled")
	return 0
}

// createTestAccount has the password at argon2's least cost, which sign-in reads from the hash.
func (r *fixture) createTestAccount(email string) string {
	_, path, err := Invite(r.ledger, "test", email, "")
	testenv.RequireNoError(r.t, err)
	hash, err := r.hashPassword(r.t.Context(), password, []byte("some salt"), 8, 1)
	testenv.RequireNoError(r.t, err)
	_, err = r.ledger.AcceptInvitation(hashToken(strings.TrimPrefix(path, "/invitation?token=")), hash)
	testenv.RequireNoError(r.t, err)
	return email
}

func TestSignInIsThrottledByAccountAndByOrigin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newFixture(t)
		var accounts []string
		for i := range 11 {
			accounts = append(accounts, r.createTestAccount(fmt.Sprintf("clerk%d@example.com", i)))
		}
		signIn := func(origin, email, password string) error {
			_, err := r.SignIn(t.Context(), origin, email, password)
			return err
		}
		variants := []string{accounts[0], " " + strings.ToUpper(accounts[0])}
		assertEqual(t, "one account from one place", countAllowed(t, func(i int) bool { return isThrottled(signIn("here", variants[i%2], "wrong")) }), 10)
		assertEqual(t, "the right password from there", isThrottled(signIn("here", accounts[0], password)), true)
		assertEqual(t, "its owner elsewhere", signIn("elsewhere", accounts[0], password), nil)
		time.Sleep(time.Minute)
		assertEqual(t, "a minute later", signIn("here", accounts[0], password), nil)

		assertEqual(t, "one account from many places", countAllowed(t, func(i int) bool { return isThrottled(signIn(fmt.Sprint(i), accounts[1], "wrong")) }), 50)
		time.Sleep(time.Hour)
		assertEqual(t, "many accounts from one place", countAllowed(t, func(i int) bool { return isThrottled(signIn("here", accounts[i%11], "wrong")) }), 100)
	})
}

func TestAnonymousClientsWhoSignInOrAuthorizeStoreNothing(t *testing.T) {
	r := newFixture(t)
	written := func() int64 {
		journal, err := os.Stat(r.ledger.Path + "-wal")
		testenv.RequireNoError(t, err)
		return journal.Size()
	}
	before := written()
	r.consent("ours", callback)
	for _, email := range []string{"nobody@example.com", r.person.Email} {
		_, err := r.SignIn(t.Context(), "here", email, "")
		assertEqual(t, email, err, error(errWrongPassword))
	}
	assertEqual(t, "bytes written", written(), before)
	r.code("ours")
	assertEqual(t, "a person's consent is written", written() > before, true)
}

func (r *fixture) registerFrom(peer string, redirects ...string) *httptest.ResponseRecorder {
	body := `{"redirect_uris":["` + strings.Join(redirects, `","`) + `"]}`
	request, response := httptest.NewRequest(http.MethodPost, registerPath, strings.NewReader(body)), httptest.NewRecorder()
	request.RemoteAddr = peer
	r.routes.ServeHTTP(response, request)
	return response
}

func TestRegistrationIsThrottledByOriginAndOverall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newFixture(t)
		from := func(format string) func(int) bool {
			return func(i int) bool { return r.registerFrom(fmt.Sprintf(format, i), "").Code == http.StatusTooManyRequests }
		}
		assertEqual(t, "from one IPv6 network", countAllowed(t, from("[2001:db8::%x]:1")), 60)
		assertEqual(t, "the wait", r.registerFrom("[2001:db8::1]:1", callback).Header().Get("Retry-After"), "2")
		assertEqual(t, "from elsewhere", r.registerFrom("192.0.2.1:1", callback).Code, http.StatusCreated)
		time.Sleep(time.Hour)
		assertEqual(t, "from many", countAllowed(t, from("[2001:db8:%x::1]:1")), 300)
	})
}

func TestRegistrationIsBoundedInSize(t *testing.T) {
	r := newFixture(t)
	register := func(count, length int) int {
		return r.registerFrom("192.0.2.1:1", slices.Repeat([]string{site + "/" + strings.Repeat("x", length-len(site)-1)}, count)...).Code
	}
	for _, c := range [][3]int{{20, 100, 201}, {21, 100, 400}, {1, 1000, 201}, {1, 1001, 400}, {5, 1000, 400}} {
		assertEqual(t, fmt.Sprintf("%d redirect URIs of %d characters", c[0], c[1]), register(c[0], c[1]), c[2])
	}
}

func TestConsentRefreshAndLinkingAreThrottled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newFixture(t)
		tokens, consent := r.connect("ours"), r.consent("ours", callback)
		assertEqual(t, "more consents", countAllowed(t, func(int) bool { _, err := r.Grant(consent, r.person, "acme", Scopes); return isThrottled(err) }), 59)
		assertEqual(t, "refreshes", countAllowed(t, func(int) bool { return r.renew("ours", tokens.Refresh).status == http.StatusTooManyRequests }), 60)
		assertEqual(t, "the connection after that", r.isTokenAccepted(tokens.Access), true)
		tried := 0
		countAllowed(t, func(int) bool {
			return isThrottled(r.LinkERPLogin(r.person, "books", nil, func() bool { tried++; return false }))
		})
		assertEqual(t, "logins tried at the ERP", tried, 10)
	})
}

func TestOnlyATrustedProxySaysWhereARequestComesFrom(t *testing.T) {
	r := newFixture(t)
	load := func(list string) (*config.Config, error) {
		return config.Load(testenv.WriteFile(t, t.TempDir(), "countersign.yaml",
			"trusted_proxies: "+list+"\nerps: {books: {adapter: sample, url: 'http://127.0.0.1:1'}}\norgs: {acme: {erp: books}}\n"))
	}
	for _, c := range []struct {
		trusted, peer string
		forwarded     []string
		expected      string
	}{
		{"[]", "127.0.0.1:1", []string{"192.0.2.1"}, "127.0.0.1"},
		{"[127.0.0.1]", "127.0.0.1:1", []string{"192.0.2.1"}, "192.0.2.1"},
		{"[127.0.0.1]", "[::ffff:127.0.0.1]:1", []string{"192.0.2.1:4711"}, "192.0.2.1"},
		{"[127.0.0.1]", "127.0.0.1:1", nil, "127.0.0.1"},
		{"[127.0.0.1]", "127.0.0.1:1", []string{"192.0.2.9, unknown"}, "127.0.0.1"},
		{"[127.0.0.1]", "192.0.2.1:1", []string{"192.0.2.9"}, "192.0.2.1"},
		{"[127.0.0.1]", "127.0.0.1:1", []string{"192.0.2.9, 127.0.0.1, 192.0.2.1"}, "192.0.2.1"},
		{"['::1', 10.0.0.0/8]", "[::1]:1", []string{"192.0.2.9", "2001:db8::1, 10.1.2.3"}, "2001:db8::/64"},
	} {
		var err error
		r.settings, err = load(c.trusted)
		testenv.RequireNoError(t, err)
		request, actual := &http.Request{RemoteAddr: c.peer, Header: http.Header{"X-Forwarded-For": c.forwarded}}, ""
		r.BehindProxies(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { actual = GetOrigin(r) })).ServeHTTP(nil, request)
		assertEqual(t, fmt.Sprint(c), actual, c.expected)
	}
	for _, list := range []string{"[0.0.0.0/0]", "['::/0']", "[localhost]", "[10.0.0.0/33]"} {
		_, err := load(list)
		assertEqual(t, list, strings.Contains(fmt.Sprint(err), "such as 127.0.0.1"), true)
	}
}
