package adapters

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// doctorChecks are an adapter's own reads for `countersign doctor`, such as of the ERP user's rights.
type doctorChecks struct {
	Required []step `yaml:"required"` // an unmet condition is a failure
	Optional []step `yaml:"optional"` // an unmet condition is a warning
}

func (l *loader) loadDoctorChecks() {
	checks, node := &l.adapter.Doctor, l.adapter.Place.Key("doctor")
	visible := expressionScope{tool: &Tool{}}.withRoots("org", "call", "steps")
	l.loadSteps(node.Key("required"), checks.Required, Read, &visible)
	l.loadSteps(node.Key("optional"), checks.Optional, Read, &visible)
}

// CheckAccount runs the adapter's doctor checks for org, and returns a finding for each step's first unmet condition.
// It stops at a request that fails, so that rejected credentials are sent only once.
func (e *ERP) CheckAccount(ctx context.Context, org Org) []Finding {
	checks, subject := &e.Adapter.Doctor, "account for "+org.ID
	run := e.NewExecution(&Tool{}, Call{ID: "DOCTOR", Time: time.Now(), Org: org})
	var findings []Finding
	for index, check := range slices.Concat(checks.Required, checks.Optional) {
		switch failure := run.runStep(ctx, &check); {
		case failure == nil:
		case failure.Kind == PreconditionFailed && index < len(checks.Required):
			findings = append(findings, Finding{CheckFailed, subject, failure.Message})
		case failure.Kind == PreconditionFailed:
			findings = append(findings, Finding{CheckWarning, subject, failure.Message})
		default:
			return append(findings, Finding{CheckFailed, subject, e.explainReadFailure(check.Name, failure)})
		}
	}
	return findings
}

// explainReadFailure tells an operator what to check after the read called name has failed.
func (e *ERP) explainReadFailure(name string, failure *Failure) string {
	hint := fmt.Sprintf("the ERP did not accept the credentials; check its secrets (%s)", strings.Join(e.Adapter.Secrets, ", "))
	if errors.Is(failure.Cause, errCredentialRejected) {
		return hint + ". They are not sent again until they change, or until `countersign doctor --retry-login`"
	}
	if failure.isSessionExpired {
		return hint
	}
	return fmt.Sprintf("%s: %s (%v) Check the path in url, the account's rights and the organisation's vars.", name, failure.Message, failure.Cause)
}
