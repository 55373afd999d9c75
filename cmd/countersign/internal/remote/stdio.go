package remote

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/source"
)

const (
	maxLineBytes = 16 << 20 // above the server's limit, so that it can answer by the request's id
	maxInFlight  = 256
)

// relay carries a local host's messages to the server, each in a request of its own.
type relay struct {
	client   *Client
	out, log io.Writer
	running  sync.WaitGroup

	mutex    sync.Mutex
	version  string // that initialize agreed on; a host of 2026-07-28 names its own in each request
	inFlight map[jsonrpc.ID]context.CancelFunc
}

// Relay serves MCP's stdio transport until in ends, and then waits for the answers that are due.
// A bad line, or a server that is away, fails one request and no more.
func (c *Client) Relay(ctx context.Context, in io.Reader, out, log io.Writer) error {
	r := &relay{client: c, out: out, log: log, inFlight: map[jsonrpc.ID]context.CancelFunc{}}
	defer r.running.Wait()
	listening, stopListening := context.WithCancel(ctx)
	defer stopListening()
	for lines := bufio.NewReaderSize(source.NewBOMReader(in), 64<<10); ; {
		line, tooLong, err := readLine(lines)
		if tooLong {
			r.writeError(jsonrpc.ID{}, jsonrpc.CodeInvalidRequest, fmt.Sprintf("This message is larger than %d MiB.", maxLineBytes>>20))
		} else if len(line) > 0 {
			r.handleLine(ctx, listening, line)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func readLine(lines *bufio.Reader) (line []byte, tooLong bool, err error) {
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		var part []byte
		part, err = lines.ReadSlice('\n')
		tooLong = tooLong || len(line)+len(part) > maxLineBytes
		if !tooLong {
			line = append(line, part...)
		}
	}
	return bytes.TrimSpace(line), tooLong, err
}

func (r *relay) handleLine(ctx, listening context.Context, line []byte) {
	message, err := jsonrpc.DecodeMessage(line)
	request, isRequest := message.(*jsonrpc.Request)
	switch {
	case !json.Valid(line):
		r.writeError(jsonrpc.ID{}, jsonrpc.CodeParseError, "This line is not JSON. Send one message on each line.")
	case err != nil:
		r.writeError(jsonrpc.ID{}, jsonrpc.CodeInvalidRequest, "This is not one JSON-RPC 2.0 message; a batch is refused.")
	case !isRequest: // the server asks nothing, so it awaits no response
	case request.Method == "notifications/cancelled":
		r.cancel(request.Params)
	case request.Method == "subscriptions/listen": // which never ends by itself
		r.start(listening, request)
	case request.IsCall():
		r.start(ctx, request)
	default:
		r.forward(ctx, request)
	}
}

// cancel hangs up, which is how a request is cancelled over HTTP.
func (r *relay) cancel(params []byte) {
	var cancelled struct{ RequestID any }
	_ = jsonvalue.Unmarshal(params, &cancelled) // without an id, it cancels nothing
	id, _ := jsonrpc.MakeID(cancelled.RequestID)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if cancel := r.inFlight[id]; cancel != nil {
		cancel()
	}
}

func (r *relay) start(ctx context.Context, request *jsonrpc.Request) {
	ctx, cancel := context.WithCancel(ctx)
	r.mutex.Lock()
	free := len(r.inFlight) < maxInFlight && r.inFlight[request.ID] == nil
	if free {
		r.inFlight[request.ID] = cancel
	}
	r.mutex.Unlock()
	if !free {
		cancel()
		r.writeError(request.ID, jsonrpc.CodeInvalidRequest, fmt.Sprintf("This was not sent: its id is in use, or %d requests wait for their answers.", maxInFlight))
		return
	}
	r.running.Go(func() {
		defer cancel()
		response := r.forward(ctx, request)
		r.mutex.Lock()
		delete(r.inFlight, request.ID)
		r.mutex.Unlock()
		if ctx.Err() == nil {
			r.write(response)
		}
	})
}

func (r *relay) forward(ctx context.Context, request *jsonrpc.Request) *jsonrpc.Response {
	r.mutex.Lock()
	version := r.version
	r.mutex.Unlock()
	result, err := r.client.exchange(ctx, request, version, r.write)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	var agreed struct{ ProtocolVersion string }
	if request.Method == "initialize" && json.Unmarshal(result, &agreed) == nil {
		r.version = agreed.ProtocolVersion
	}
	if err != nil && !errors.As(err, new(*jsonrpc.Error)) && ctx.Err() == nil {
		fmt.Fprintln(r.log, err)
		err = toJSONRPCError(AsFailure(err))
	}
	return &jsonrpc.Response{ID: request.ID, Result: result, Error: err}
}

// toJSONRPCError gives a failure the reason that the server would, where one fits.
func toJSONRPCError(failure *Failure) *jsonrpc.Error {
	reported := &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: failure.Message}
	if reason := map[Status]string{SignedOut: "unauthorized", Later: "busy", MayBeWritten: "outcome_unknown"}[failure.Status]; reason != "" {
		reported.Data = jsonvalue.Encode(map[string]any{"reason": reason})
	}
	return reported
}

func (r *relay) writeError(id jsonrpc.ID, code int64, message string) {
	r.write(&jsonrpc.Response{ID: id, Error: &jsonrpc.Error{Code: code, Message: message}})
}

func (r *relay) write(message jsonrpc.Message) {
	line, _ := jsonrpc.EncodeMessage(message) // all of it has been decoded as JSON
	r.mutex.Lock()
	defer r.mutex.Unlock()
	_, _ = r.out.Write(append(line, '\n')) // the host may be gone
}
