package policies

import (
	"strings"

	"github.com/countersign-mcp/countersign/internal/config"
)

// AccessDecision is whether a caller may use an organisation, or send in it, and which setting decides that.
type AccessDecision struct {
	Allowed bool
	By      string // block, person, role, default or key
}

// Why puts By in words.
func (s AccessDecision) Why() string {
	verb := map[bool]string{true: "allows", false: "blocks"}[s.Allowed]
	switch s.By {
	case "block":
		return "the organisation is blocked"
	case "person":
		return "the person's own setting " + verb + " it"
	case "role":
		return "a role grants it"
	case "key":
		return "a key never sends"
	default:
		return "the organisation's default is " + map[bool]string{true: "on", false: "off"}[s.Allowed]
	}
}

// accessRules are the base policy rules that decide access, each queried as a list.
var accessRules = []string{"closed", "standings"}

func (s *Subject) readAccessDecisions(rules [][]any) {
	s.Closed = strings.Join(readMessages(rules[0]), " ")
	both, _ := rules[1][0].([]any)
	for i, into := range []*AccessDecision{&s.Use, &s.Send} {
		fields, _ := both[i].(map[string]any)
		into.Allowed = fields["allowed"] == true
		into.By, _ = fields["by"].(string)
	}
}

// LoadBase compiles only the base policy, which is all that decides who has access.
func LoadBase(c *config.Config) (*Policy, error) {
	baseConfig := *c
	baseConfig.Budgets = nil
	return Load(&baseConfig, nil, nil)
}
