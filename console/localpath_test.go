package console

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestSanitizeRedirectPathPreservesLocalPath(t *testing.T) {
	for _, next := range []string{"/", "/consent?request=a-b_c", "/account/erp/my%20books"} {
		if actual := sanitizeRedirectPath(next); actual != next {
			t.Errorf("%s became %s", next, actual)
		}
	}
}

// A browser drops tabs and line ends, reads a backslash as a slash, and takes two slashes for the start of a host.
func FuzzLocalPathStaysOnThisHost(f *testing.F) {
	for _, start := range []string{"", "/", "//", "///", `/\`, `\/`, "/\t/", "/\n/", " //", "/%2f", "/%2F%2f", "/%5c", "/.//", "/a/..//", `/./\`, "https://", "https:", "/?", "/#"} {
		for _, end := range []string{"", "/", "/ a", "/é", `/"`, "?a=//b"} {
			f.Add(start + "pages.example" + end)
		}
	}
	asBrowser := strings.NewReplacer("\t", "", "\n", "", "\r", "", `\`, "/")
	f.Fuzz(func(t *testing.T, next string) {
		response := httptest.NewRecorder()
		http.Redirect(response, httptest.NewRequest(http.MethodPost, "/signin", nil), sanitizeRedirectPath(next), http.StatusSeeOther)
		if location := asBrowser.Replace(response.Header().Get("Location")); !strings.HasPrefix(location, "/") || strings.HasPrefix(location, "//") {
			t.Errorf("%q leads to %q", next, location)
		}
	})
}
