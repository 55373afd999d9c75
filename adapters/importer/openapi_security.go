package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// readSecurity makes the adapter's one way to sign in from the requirement that most operations have.
// Other API keys become optional secrets, since descriptions often list as alternatives keys that go together.
func (r *openAPI) readSecurity() {
	schemes := r.root.get("components", "securitySchemes")
	if r.isSwagger {
		schemes = r.root.get("securityDefinitions")
	}
	var defined, keys []string
	for name, scheme := range schemes.entries() {
		scheme, _ = r.resolveReference(scheme)
		if strings.EqualFold(scheme.getString("type"), "apiKey") {
			keys = append(keys, name)
		}
		defined = append(defined, name)
	}
	isRequired := r.findCommonRequirement()
	if isRequired == nil && defined != nil {
		isRequired = defined[:1]
	}
	s := security{openAPI: r, in: map[string]*mapping{"header": {}, "query": {}, "cookie": {}}, secrets: nameRegistry{}}
	for _, name := range slices.Concat(isRequired, slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return slices.Contains(isRequired, key) })) {
		scheme, _ := r.resolveReference(schemes.get(name))
		switch {
		case !slices.Contains(keys, name):
			s.addLogin(name, scheme)
		case len(keys) == 1:
			s.addKey("api_key", scheme, slices.Contains(isRequired, name))
		default:
			s.addKey(strings.ReplaceAll(toPhrase(name), " ", "_"), scheme, slices.Contains(isRequired, name))
		}
	}
	if len(*s.in["cookie"]) > 0 {
		s.in["header"].put("Cookie", joinPipeline(buildObjectLiteral(*s.in["cookie"]), "cookies"))
	}
	for _, part := range [][2]string{{"headers", "header"}, {"query", "query"}} {
		if fields := *s.in[part[1]]; len(fields) > 0 {
			r.auth.put(part[0], buildObjectLiteral(fields))
		}
	}
	if r.auth == nil {
		r.notes = append(r.notes, "the description does not say how to sign in; add auth to the adapter")
	}
}

func (r *openAPI) findCommonRequirement() (common []string) {
	counts, maxLength := map[string]int{}, 0
	for _, requirement := range r.listRequirements() {
		var schemes []string
		for name := range requirement.entries() {
			schemes = append(schemes, name)
		}
		if key := fmt.Sprint(schemes); schemes != nil {
			counts[key]++
			if counts[key] > maxLength {
				common, maxLength = schemes, counts[key]
			}
		}
	}
	return common
}

// listRequirements lists each operation's alternatives.
func (r *openAPI) listRequirements() (combined []node) {
	for _, item := range r.root.get("paths").entries() {
		for method, op := range item.entries() {
			if slices.Contains(methods, strings.ToUpper(method)) {
				combined = append(combined, cmp.Or(op.get("security"), r.root.get("security")).listElements()...)
			}
		}
	}
	return combined
}

func (r *openAPI) listScopes(scheme string) (scopes []string) {
	for _, requirement := range r.listRequirements() {
		scopes = append(scopes, requirement.getStrings(scheme)...)
	}
	return sortUnique(scopes)
}

type security struct {
	*openAPI
	in       map[string]*mapping // by location
	secrets  nameRegistry
	hasLogin bool
}

func (s *security) addKey(secret string, scheme node, isRequired bool) {
	name, location := scheme.getString("name"), strings.ToLower(scheme.getString("in"))
	locationKey := [2]string{location, strings.ToLower(name)}
	if s.in[location] == nil || location != "query" && !headerName.MatchString(name) || s.secured[locationKey] || s.hasLogin && locationKey[1] == "authorization" {
		return
	}
	secret = s.secrets.reserveName(toPortableName(secret), preserveCase)
	value := buildIndexExpression(".secrets", secret)
	if !isRequired {
		value += "?"
		s.notes = append(s.notes, fmt.Sprintf("%s is sent only if the configuration gives the secret %s", name, secret))
	}
	s.in[location].put(name, value)
	s.secured[locationKey] = true
}

func (s *security) addLogin(name string, scheme node) {
	kind := strings.ToLower(cmp.Or(scheme.getString("scheme"), scheme.getString("type")))
	tokenURL := scheme.getString("flows", "clientCredentials", "tokenUrl")
	if scheme.getString("flow") == "application" {
		tokenURL = scheme.getString("tokenUrl")
	}
	if tokenURL != "" && !strings.HasPrefix(tokenURL, "/") && !httpURLPattern.MatchString(tokenURL) {
		tokenURL = s.basePath + cleanPath(tokenURL)
	}
	switch {
	case s.hasLogin:
	case kind == "basic":
		s.auth.put("basic", code("{user: .secrets.user, password: .secrets.password}"))
	case kind == "oauth2" && tokenURL != "":
		oauth := mapping{{"token_url", quoteString(tokenURL)}, {"client_id", code(".secrets.client_id")}, {"client_secret", code(".secrets.client_secret")}}
		oauth.put("scopes", s.listScopes(name))
		s.auth.put("oauth", oauth)
		s.notes = append(s.notes, "the secret client_secret will be sent to "+tokenURL+"; check that address")
	case kind == "bearer", kind == "oauth2", kind == "openidconnect":
		s.in["header"].put("Authorization", code(`"Bearer " + .secrets.token`))
		if kind != "bearer" {
			s.notes = append(s.notes, "the secret token is an OAuth access token, which expires; to renew it, give the adapter auth.oauth")
		}
	default:
		s.notes = append(s.notes, fmt.Sprintf("the security scheme %s is not imported; add it to the adapter's auth", name))
		return
	}
	s.hasLogin = true
}
