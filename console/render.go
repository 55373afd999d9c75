package console

import (
	"bytes"
	"embed"
	"errors"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/internal/money"
	"github.com/countersign-mcp/countersign/ledger"
)

//go:embed pages
var pageFiles embed.FS

// getTemplates has each page, by its name, inside the layout.
var getTemplates = sync.OnceValue(func() map[string]*template.Template {
	functions := template.FuncMap{"join": strings.Join, "when": formatTime, "visible": escapeInvisible, "amount": formatAmount}
	layout := template.Must(template.New("layout.html").Funcs(functions).ParseFS(pageFiles, "pages/layout.html", "pages/parts/*.html"))
	files, _ := fs.Glob(pageFiles, "pages/*.html")
	all := map[string]*template.Template{}
	for _, file := range files {
		all[strings.TrimSuffix(path.Base(file), ".html")] = template.Must(template.Must(layout.Clone()).ParseFS(pageFiles, file))
	}
	return all
})

const timeLayout = "2 Jan 2006, 15:04 MST"

func formatTime(t time.Time) string { return t.UTC().Format(timeLayout) }

func formatAmount(d money.Decimal) string { return groupThousands(d.String()) }

// view is a page to show.
type view struct {
	Name, Title string
	Narrow      bool  // one card, with no navigation
	Problem     error // from the form on this page
	Data        any
}

// templateData is what a template is given.
type templateData struct {
	view
	Session identity.Session
	Nav     navigation
	Org     orgContext // zero outside an organisation's pages
	Saved   bool       // a form has just led here

	PendingReload  string // for those who administer the organisation or read its policy
	PolicyMismatch string // likewise
}

// At is a time in the organisation's zone.
func (f templateData) At(t time.Time) string { return t.In(f.Org.Location).Format(timeLayout) }

// httpError is an error whose text is for the person.
type httpError struct {
	status  int
	message string
}

func (p httpError) Error() string { return p.message }

func newBadRequestError(text string) httpError { return httpError{http.StatusBadRequest, text} }

var (
	errNotFound = httpError{http.StatusNotFound, "There is no such page, or it is not yours to see."}
	errCSRF     = httpError{http.StatusForbidden, "This form did not come from a page that is open here, so nothing was changed. Open the page again."}
)

// toHTTPError puts any error in words that are safe to show.
func (v *pageRequest) toHTTPError(err error) httpError {
	if httpErr, ok := errors.AsType[httpError](err); ok {
		return httpErr
	}
	if rejection, ok := errors.AsType[identity.UserError](err); ok {
		return httpError{http.StatusBadRequest, string(rejection)}
	}
	if throttled, ok := errors.AsType[*identity.Throttled](err); ok {
		v.w.Header().Set("Retry-After", strconv.Itoa(int(throttled.Wait.Seconds())+1))
		return httpError{http.StatusTooManyRequests, throttled.Error()}
	}
	switch {
	case errors.Is(err, ledger.ErrNotFound):
		return errNotFound
	case errors.Is(err, identity.ErrProviderUnavailable):
		return httpError{http.StatusServiceUnavailable, "Your company's sign-in cannot be reached. Try again shortly."}
	}
	v.log.Error("a page failed", zap.String("page", v.r.Pattern), zap.Error(err))
	return httpError{http.StatusInternalServerError, "Something went wrong on our side. The proxy's log says what."}
}

func (v *pageRequest) renderPage(page view) (err error) {
	status := http.StatusOK
	if page.Problem != nil {
		httpErr := v.toHTTPError(page.Problem)
		page.Problem, status = httpErr, httpErr.status
	}
	data := templateData{view: page, Session: v.session, Org: v.org, Saved: v.r.URL.Query().Has("saved") && page.Problem == nil}
	if v.org.Org != nil && v.org.hasAnyPermission(manageOrg, readPolicy) {
		data.PendingReload = v.proxy.DescribePendingReload()
		data.PolicyMismatch = v.proxy.DescribePolicyMismatch()
	}
	if v.session.ID != "" && !page.Narrow {
		if data.Nav, err = v.buildNavigation(); err != nil {
			return err
		}
	}
	var html bytes.Buffer
	if err := getTemplates()[page.Name].Execute(&html, data); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = html.WriteTo(v.w) // the browser may be gone
	return nil
}

func (v *pageRequest) renderError(err error) {
	if v.renderPage(view{Name: "problem", Title: "That did not work", Narrow: true, Problem: err}) != nil {
		http.Error(v.w, "Something went wrong on our side.", http.StatusInternalServerError)
	}
}
