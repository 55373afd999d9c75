package script

import (
	"cmp"
	_ "embed"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"time"

	"modernc.org/quickjs"
)

const workerArgument = "script-worker"

//go:embed prelude.js
var prelude string

// RunWorkerIfRequested never returns in a process that a Pool has started.
func RunWorkerIfRequested() {
	if len(os.Args) != 2 || os.Args[1] != workerArgument {
		return
	}
	// A signal to the whole process group must let the server finish its scripts.
	signal.Ignore(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	encoder, decoder := gob.NewEncoder(os.Stdout), gob.NewDecoder(os.Stdin)
	compiled, err := compilePrelude()
	for err == nil {
		err = (&engine{encoder: encoder, decoder: decoder}).serve(compiled)
	}
	os.Exit(1)
}

func compilePrelude() ([]byte, error) {
	vm, err := quickjs.NewVM()
	if err != nil {
		return nil, err
	}
	defer vm.Close()
	return vm.Compile(prelude, quickjs.EvalGlobal)
}

// engine runs one script, inside a worker.
type engine struct {
	encoder *gob.Encoder
	decoder *gob.Decoder

	maxResultBytes, loggedBytes int
	outcome                     *Outcome
}

// serve builds the engine before a script arrives, and frees it after the reply, so that a caller waits for neither.
func (e *engine) serve(compiledPrelude []byte) error {
	vm, err := quickjs.NewVM()
	if err != nil {
		return err
	}
	defer vm.Close()
	vm.SetMaxStackSize(maxStackSlots)
	vm.SetMemoryLimit(maxMemoryBytes)
	if err := errors.Join(vm.RegisterHostFunc("ask", e.callHost), vm.RegisterHostFunc("end", e.finishScript), vm.RegisterHostFunc("calculate", calculate)); err != nil {
		return err
	}
	if _, err := vm.EvalBytecode(compiledPrelude); err != nil {
		return err
	}
	run := e.sendMessage(message{Kind: kindReady})
	e.maxResultBytes = run.MaxResultBytes
	// The server kills it before this, unless the server has crashed.
	defer time.AfterFunc(maxDuration, func() { os.Exit(1) }).Stop()
	if _, err = vm.Call("run", run.Text); err == nil {
		_, err = vm.ExecutePendingJobs()
	}
	return e.encoder.Encode(message{Kind: kindEnd, Outcome: e.buildOutcome(vm, err)})
}

func (e *engine) sendMessage(received message) (reply message) {
	if e.encoder.Encode(received) != nil || e.decoder.Decode(&reply) != nil {
		os.Exit(0) // the server is gone
	}
	return reply
}

func (e *engine) buildOutcome(vm *quickjs.VM, err error) Outcome {
	if e.outcome != nil && err == nil {
		return *e.outcome
	}
	// With its memory full, a script may have had no room to say how it ended.
	if _, errAllocation := vm.Eval("new ArrayBuffer(1 << 20).byteLength", quickjs.EvalGlobal); errAllocation != nil || errors.As(err, new(*quickjs.Error)) {
		return newOutOfMemoryOutcome()
	}
	if err != nil {
		return newFailedOutcome("The script was stopped in a chain of promises that does not end.")
	}
	return newFailedOutcome("The script waits for a promise that nothing will settle. It has no timers, and each of its calls has returned.")
}

func newOutOfMemoryOutcome() Outcome {
	return newFailedOutcome("The script needed more than %d MiB of memory. Keep only the fields that you need of each page.", maxMemoryBytes>>20)
}

// toStringArguments reads a host function's arguments. The prelude passes only strings.
func toStringArguments(args []any) (input [4]string) {
	for i := range min(len(args), len(input)) {
		input[i], _ = args[i].(string)
	}
	return input
}

// callHost(kind, name, text) returns JSON, after a "!" if it is to be thrown.
func (e *engine) callHost(args []any) (any, error) {
	input := toStringArguments(args)
	request := message{Kind: kind(input[0]), Name: input[1], Text: input[2]}
	if request.Kind == kindLog {
		e.writeLog(request)
		return "null", nil
	}
	if size := len(request.Name) + len(request.Text); size > maxArgumentBytes {
		return nil, fmt.Errorf("these arguments have %d KiB, and a call takes up to %d", size>>10, maxArgumentBytes>>10)
	}
	reply := e.sendMessage(request)
	if reply.Kind == kindThrow {
		return "!" + reply.Text, nil
	}
	return reply.Text, nil
}

// writeLog passes each line on at once, so that a script that is killed still shows how far it got.
func (e *engine) writeLog(line message) {
	if e.loggedBytes > maxLogBytes {
		return
	}
	maxBytes := maxLogBytes - e.loggedBytes
	e.loggedBytes += len(line.Text) + 1
	if e.loggedBytes > maxLogBytes {
		line.Text = truncateString(line.Text, maxBytes) + fmt.Sprintf(" [the log ends at %d KiB]", maxLogBytes>>10)
	}
	e.sendMessage(line)
}

// scriptLine finds the script's own frame in a stack.
var scriptLine = regexp.MustCompile(`<input>:(\d+)`)

// finishScript("returned", json) or end("threw", text, stack, callID) says how the script's function ended.
func (e *engine) finishScript(args []any) (any, error) {
	input, location := toStringArguments(args), ""
	if line := scriptLine.FindStringSubmatch(input[2]); line != nil {
		location = " at line " + line[1]
	}
	switch text := input[1]; {
	case input[0] == "returned":
		e.outcome = new(truncateResult([]byte(text), e.maxResultBytes))
	// The engine throws null when it has no room for an error.
	case text == "null" || strings.HasPrefix(text, "InternalError: out of memory") || text == "InternalError: string too long":
		e.outcome = new(newOutOfMemoryOutcome())
	case strings.HasSuffix(text, "Error: stack overflow"):
		e.outcome = new(newFailedOutcome("The script nested its calls or data too deep%s. The limit is about %d calls; use a loop.", location, maxStackSlots))
	default:
		e.outcome = &Outcome{Failure: &Failure{
			Message: "The script threw an error" + location + ".", Thrown: truncateString(cmp.Or(text, `""`), maxThrownBytes), CallID: truncateString(input[3], maxThrownBytes),
		}}
	}
	return nil, nil
}

func truncateString(text string, maxLength int) string {
	if len(text) <= maxLength {
		return text
	}
	return strings.ToValidUTF8(text[:maxLength], "") + "…"
}
