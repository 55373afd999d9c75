// Package script runs a caller's JavaScript, which can reach nothing but the Host that it is given.
//
// Each script gets a new QuickJS engine in a worker, which is a child process of this same program. The engine cannot be
// interrupted inside a built-in (indexOf on a length of 2^53 runs for years), and it shares its allocator with SQLite.
// A process can be killed, and its faults are its own.
package script

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

// The limits of one script. docs/scripts.md states them.
const (
	maxComputeTime   = 5 * time.Second // all its time but the waits for its calls
	maxDuration      = 30 * time.Second
	maxMemoryBytes   = 24 << 20
	maxStackSlots    = 1000
	maxRequests      = 200
	maxArgumentBytes = 256 << 10
	maxDepth         = 32
	maxLogBytes      = 8 << 10
	maxThrownBytes   = 2000

	// MaxResponseBytes bounds what a Host gives a script at once.
	MaxResponseBytes = 2 << 20
)

// Host is what a script sees as countersign. Each method returns JSON, or else what to throw.
type Host interface {
	Call(ctx context.Context, name string, arguments any) ([]byte, Thrown)
	Spec(ctx context.Context, name string) ([]byte, Thrown)
	Search(ctx context.Context, query string) ([]byte, Thrown)
}

// Thrown is the properties of an Error, with its message.
type Thrown map[string]any

// Outcome is how a script ended.
type Outcome struct {
	Result      jsonvalue.Encoded // nil if it returned nothing
	Truncations []string          // a sentence for each list that the result has lost records of
	Logs        []string
	Failure     *Failure
}

// Failure is why a script has no result.
type Failure struct {
	Message string // in our words alone
	Thrown  string // in the script's, which may hold data
	CallID  string // the call_id of what it threw
}

// kind says what a message between the server and a worker is.
type kind string

// The prelude uses these words too.
const (
	kindRun      kind = "run"
	kindResponse kind = "answer"
	kindThrow    kind = "throw"

	kindReady  kind = "ready"
	kindCall   kind = "call"
	kindSpec   kind = "spec"
	kindSearch kind = "search"
	kindLog    kind = "log"
	kindEnd    kind = "end"
)

type message struct {
	Kind           kind
	Name, Text     string
	MaxResultBytes int     // for the result of a run
	Outcome        Outcome // of an end
}

func newFailedOutcome(format string, values ...any) Outcome {
	return Outcome{Failure: &Failure{Message: fmt.Sprintf(format, values...)}}
}

// serveRequests runs one script, and answers its requests one at a time. It reports whether the worker can run another.
func (w *worker) serveRequests(ctx context.Context, host Host) (outcome Outcome, reusable bool) {
	ctx, cancel := context.WithTimeout(ctx, maxDuration)
	defer cancel()
	var logs []string
	defer func() { outcome.Logs = logs }()
	var next *message
	computeTime, requests := maxComputeTime, 0
	for ctx.Err() == nil {
		startTime := time.Now()
		received, err := w.exchangeMessage(ctx, next, computeTime)
		computeTime, next = computeTime-time.Since(startTime), &message{Kind: kindResponse}
		switch {
		case ctx.Err() != nil:
		case computeTime <= 0:
			return newFailedOutcome("The script computed for more than %v, and was stopped. Look for a loop that never ends, or a slow regular expression.", maxComputeTime), false
		case err != nil:
			return newFailedOutcome("The script made the JavaScript engine fail."), false
		case received.Kind == kindEnd:
			return received.Outcome, true
		case received.Kind == kindLog:
			logs = append(logs, received.Text)
		case requests == maxRequests:
			return newFailedOutcome("The script was stopped after %d calls, which is the most that one may make.", maxRequests), false
		default:
			requests++
			next = new(handleHostRequest(ctx, host, received))
		}
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return newFailedOutcome("The script was stopped, since its request was cancelled."), false
	}
	return newFailedOutcome("The script took more than %v with its calls, and was stopped.", maxDuration), false
}

func handleHostRequest(ctx context.Context, host Host, request message) message {
	var value []byte
	var thrown Thrown
	switch request.Kind {
	case kindSpec:
		value, thrown = host.Spec(ctx, request.Name)
	case kindSearch:
		value, thrown = host.Search(ctx, request.Name)
	default:
		if arguments, err := jsonvalue.Decode([]byte(request.Text), maxDepth); err != nil {
			thrown = Thrown{"message": fmt.Sprintf("The arguments cannot be sent: %.200v.", err)}
		} else {
			value, thrown = host.Call(ctx, request.Name, arguments)
		}
	}
	if thrown != nil {
		return message{Kind: kindThrow, Text: string(jsonvalue.Encode(map[string]any(thrown)))}
	}
	return message{Kind: kindResponse, Text: string(value)}
}
