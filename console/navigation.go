package console

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/countersign-mcp/countersign/identity"
)

// The console's permissions.
const (
	readActivity  = "activity.read"
	resolveCalls  = "calls.resolve"
	readBudgets   = "budgets.read"
	manageCredits = "credits.manage"
	managePeople  = "people.manage"
	manageKeys    = "keys.manage"
	manageOrg     = "org.manage"
	readPolicy    = "policy.read"
)

const (
	orgCookie     = "countersign_org"
	rowsPerPage   = 50
	maxPageNumber = 10_000
)

// section is a page of an organisation, at /orgs/ORG/name.
type section struct {
	name, title string
	handler     pageHandler
	permissions []string // any one of these permissions
}

// listSections are served, and listed in the navigation for those who may open them.
func listSections() []section {
	return []section{
		{"activity", "Activity", (*pageRequest).showActivity, []string{readActivity}},
		{"unsettled", "Writes to settle", (*pageRequest).showUnsettled, []string{resolveCalls}},
		{"budgets", "Budgets", (*pageRequest).showBudgets, []string{readBudgets}},
		{"credits", "Credits", (*pageRequest).showCredits, []string{readBudgets, manageCredits}},
		{"matrix", "Policy matrix", (*pageRequest).showMatrix, []string{readPolicy}},
		{"shadow", "Shadow policy", (*pageRequest).showShadow, []string{readPolicy}},
		{"people", "People", (*pageRequest).showPeople, []string{managePeople}},
		{"keys", "Keys", (*pageRequest).showKeys, []string{manageKeys}},
		{"apps", "Apps", (*pageRequest).showApps, []string{manageOrg}},
		{"switches", "Switches", (*pageRequest).showOrgSettings, []string{manageOrg}},
	}
}

func (p orgContext) hasAnyPermission(permissions ...string) bool {
	return slices.ContainsFunc(permissions, func(permission string) bool { return slices.Contains(p.Permissions, permission) })
}

// Path is that of one of the organisation's pages.
func (p orgContext) Path(segments ...string) string {
	return strings.Join(append([]string{"/orgs", url.PathEscape(p.ID)}, segments...), "/")
}

// requireOrgPermission admits members of the path's organisation who hold one of the permissions there, if any are named.
// Others cannot tell whether it exists.
func requireOrgPermission(serve pageHandler, permissions ...string) pageHandler {
	return requireSession(func(v *pageRequest) error {
		orgContexts, err := v.listOrgContexts()
		if err != nil {
			return err
		}
		i := slices.IndexFunc(orgContexts, func(orgCtx orgContext) bool { return orgCtx.ID == v.r.PathValue("org") })
		if i < 0 {
			return errNotFound
		}
		v.org = orgContexts[i]
		if permissions != nil && !v.org.hasAnyPermission(permissions...) {
			return httpError{http.StatusForbidden, "This needs the permission " + strings.Join(permissions, " or ") + " in " + v.org.Name + ". Ask your administrator."}
		}
		if v.getCookie(orgCookie) != v.org.ID {
			v.setCookie(orgCookie, v.org.ID, identity.SessionTTL)
		}
		return serve(v)
	})
}

func (v *pageRequest) redirectToFirstSection() error {
	for _, s := range listSections() {
		if v.org.hasAnyPermission(s.permissions...) {
			return v.redirect(v.org.Path(s.name))
		}
	}
	return v.redirect("/approvals")
}

// redirectAfterSave ends a form's work on a page that can be reloaded safely.
func (v *pageRequest) redirectAfterSave(segments ...string) error {
	return v.redirect(v.org.Path(segments...) + "?saved")
}

type link struct {
	Path, Title string
	Current     bool
}

type navigation struct {
	Inbox          link
	OrgName        string
	Orgs, Sections []link
	Own            []link
}

// buildNavigation stays, on a page of the person's own, in the organisation that they last opened.
func (v *pageRequest) buildNavigation() (navigation, error) {
	path := v.r.URL.Path
	if v.org.Org != nil {
		path = strings.Replace(path, v.org.Path("calls"), v.org.Path("activity"), 1)
	}
	newLink := func(target, title string) link {
		return link{target, title, path == target || strings.HasPrefix(path, target+"/")}
	}
	nav := navigation{Inbox: newLink("/approvals", "Approvals"), Own: []link{newLink("/connect", "Connect an agent"), newLink("/", "Your account")}}
	orgContexts, err := v.listOrgContexts()
	if err != nil || len(orgContexts) == 0 {
		return nav, err
	}
	currentOrg := v.org
	if currentOrg.Org == nil {
		currentOrg = orgContexts[max(0, slices.IndexFunc(orgContexts, func(orgCtx orgContext) bool { return orgCtx.ID == v.getCookie(orgCookie) }))]
	}
	nav.OrgName = currentOrg.Name
	for _, orgCtx := range orgContexts {
		nav.Orgs = append(nav.Orgs, link{orgCtx.Path(), orgCtx.Name, orgCtx.ID == currentOrg.ID})
	}
	for _, s := range listSections() {
		if currentOrg.hasAnyPermission(s.permissions...) {
			nav.Sections = append(nav.Sections, newLink(currentOrg.Path(s.name), s.title))
		}
	}
	return nav, nil
}

// pager leads to the pages on either side of this one in a list.
type pager struct{ Previous, Next string }

func (v *pageRequest) getPageNumber() int {
	number, _ := strconv.Atoi(v.r.URL.Query().Get("page")) // anything else is the first
	return min(max(number, 1), maxPageNumber)
}

func (v *pageRequest) getPageOffset(size int) int { return (v.getPageNumber() - 1) * size }

// paginate takes the rows from this page's offset on, of which one more than fit shows that there is a next page.
func paginate[T any](v *pageRequest, rows []T, size int) ([]T, pager) {
	var links pager
	number := v.getPageNumber()
	if number > 1 {
		links.Previous = v.buildQueryLink("page", strconv.Itoa(number-1))
	}
	if len(rows) > size {
		rows, links.Next = rows[:size], v.buildQueryLink("page", strconv.Itoa(number+1))
	}
	return rows, links
}

// buildQueryLink is a link to this page, with one parameter changed.
func (v *pageRequest) buildQueryLink(name, value string) string {
	query := v.r.URL.Query()
	query.Del("saved")
	query.Set(name, value)
	return "?" + query.Encode()
}
