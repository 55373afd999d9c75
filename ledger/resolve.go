package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/audit"
)

// SenderStatus says whether the process that admitted a call can still send it.
type SenderStatus int

const (
	// SenderFinished means that the sender has recorded the end of its last request.
	SenderFinished SenderStatus = iota
	// SenderRunning means that the sender has not finished the call, and that its process exists or may exist.
	SenderRunning
	// SenderLost means that the sender died or lost its lease first. A request that it had started may still be in flight.
	SenderLost
)

// The reasons for which an administrator's resolution is refused.
var (
	ErrSenderRunning    = errors.New("the server that admitted the call has not finished it, and may still be running")
	ErrRequestInFlight  = errors.New("the call's request may still be in flight")
	ErrRecoveryFailed   = errors.New("the tool's recover could not search the ERP")
	ErrRecordIDRequired = errors.New("the call creates a record, and the policy's rules about history need that record's id")
	ErrFoundInERP       = errors.New("the tool's recover found the write, or a part of it, in the ERP")
)

// CheckSender returns the status of the process that admitted call.
func (l *Ledger) CheckSender(call Call) SenderStatus {
	switch {
	case call.server == "":
		return SenderFinished
	case l.store.mayBeRunning(call.server):
		return SenderRunning
	default:
		return SenderLost
	}
}

// Resolution is what an administrator found in the ERP.
type Resolution struct {
	By, CallID, Note string
	Written          bool
	// RecordID is the id of the record that a written call created, and Created the resource that it names.
	RecordID string
	Created  []byte
	// AuthorMasks are the masks of whoever wrote Note.
	AuthorMasks []string
	// Force settles the call although its sender may be running.
	Force bool
	// Overridden names the checks that Force has overridden, for the audit log.
	Overridden []string
}

// Resolve settles an unknown or partial write. Without Force, it returns ErrSenderRunning for a call that is being
// sent, and for "not written" while the sender may be running. The caller must have run the tool's recover.
// After it has overridden a running sender, it returns only once that sender's CheckSendable is certain to fail.
func (l *Ledger) Resolve(r Resolution) error {
	call, err := l.RecoverCall(r.CallID)
	if err != nil {
		return err
	}
	from := []State{Unknown, Partial}
	if call.State == Sending || slices.Contains(from, call.State) && !r.Written && l.CheckSender(call) == SenderRunning {
		if !r.Force {
			return ErrSenderRunning
		}
		from, r.Overridden = append(from, Sending), append(r.Overridden, "sender_running")
	}
	callOutcome := CallOutcome{CallID: call.ID, State: Done, Created: r.Created}
	if !r.Written {
		callOutcome.State, callOutcome.Message = NotSent, "An administrator found that the ERP holds nothing of this call."
	}
	callOutcome.Record = l.NewSettlementRecord(call, callOutcome.State, "calls.resolve")
	callOutcome.Record.Change = map[string]string{"by": r.By, "was": string(call.State)}
	if r.Overridden != nil {
		callOutcome.Record.Change["forced"] = strings.Join(r.Overridden, " ")
	}
	callOutcome.Record.Details = map[string]any{"note": r.Note}
	if r.Created != nil {
		callOutcome.Record.Details["result"] = map[string]any{"id": r.RecordID}
	}
	if len(r.AuthorMasks) > 0 {
		callOutcome.Record.Details[audit.AuthorMasksKey] = r.AuthorMasks
	}
	err = l.end(callOutcome, from...)
	if err == nil && slices.Contains(from, Sending) {
		time.Sleep(stateCheckInterval) // the sender's cached Sending state expires
	}
	if !errors.Is(err, ErrSettled) {
		return err
	}
	call, err = l.GetCall(call.ID)
	return cmp.Or(err, fmt.Errorf("call %s is %s; only an unknown or partial write can be resolved", call.ID, call.State))
}
