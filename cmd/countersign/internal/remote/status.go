package remote

import (
	"cmp"
	"errors"
	"fmt"
)

// Status is a command's exit status. docs/cli.md lists them.
type Status int

// Each asks something else of a shell script.
const (
	Failed Status = iota + 1
	Invalid
	SignedOut
	Refused
	AwaitsApproval
	Later
	MayBeWritten
)

// statusOfReason is for the refusals that are not plainly Refused.
func statusOfReason(reason string) Status {
	return cmp.Or(map[string]Status{
		"invalid_arguments": Invalid, "unauthorized": SignedOut, "approval_required": AwaitsApproval,
		"rate_limited": Later, "busy": Later, "erp_unavailable": Later,
		"outcome_unknown": MayBeWritten, "partially_written": MayBeWritten,
	}[reason], Refused)
}

// Failure is an error with a status of its own.
type Failure struct {
	Status  Status
	Message string
	Fields  map[string]any // of the server's refusal, if it is one
}

func (f *Failure) Error() string { return f.Message }

func failf(status Status, format string, values ...any) *Failure {
	return &Failure{Status: status, Message: fmt.Sprintf(format, values...)}
}

// AsFailure gives any other error the status Failed.
func AsFailure(err error) *Failure {
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure
	}
	return &Failure{Status: Failed, Message: err.Error()}
}
