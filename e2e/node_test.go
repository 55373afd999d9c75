package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

// nodeProgram is a running program from client/, which ends with the test.
type nodeProgram struct {
	t     *testing.T
	input io.Writer
	lines chan string
}

func requireNode(t *testing.T) {
	t.Helper()
	if _, err := exec.LookPath("node"); err != nil {
		testenv.SkipIfUnavailable(t, "Node.js is not installed")
	}
	if _, err := os.Stat("client/node_modules/oidc-provider"); err != nil {
		testenv.SkipIfUnavailable(t, "the JavaScript packages are not installed; run npm ci --prefix e2e/client")
	}
}

func requireCurrentNode(t *testing.T) {
	t.Helper()
	requireNode(t)
	if exec.Command("node", "-e", "process.exit(fs.globSync ? 0 : 1)").Run() != nil {
		testenv.SkipIfUnavailable(t, "the conformance suite and the Inspector need Node.js 22 or later")
	}
}

func startNode(t *testing.T, args ...string) *nodeProgram {
	t.Helper()
	requireNode(t)
	var printed lockedBuffer
	command := exec.CommandContext(t.Context(), "node", args...)
	command.Stderr = &printed
	input, err := command.StdinPipe()
	testenv.RequireNoError(t, err)
	output, err := command.StdoutPipe()
	testenv.RequireNoError(t, err)
	testenv.RequireNoError(t, command.Start())
	p := &nodeProgram{t, input, make(chan string)}
	go func() {
		defer close(p.lines)
		for lines := bufio.NewScanner(io.TeeReader(output, &printed)); lines.Scan(); {
			p.lines <- lines.Text()
		}
	}()
	t.Cleanup(func() {
		for range p.lines {
			continue
		}
		_ = command.Wait()
		if t.Failed() { // it ends by being killed
			t.Logf("%s printed:\n%s", args[0], printed.String())
		}
	})
	return p
}

// line waits for the next line that starts with prefix.
func (p *nodeProgram) line(prefix string) string {
	p.t.Helper()
	for deadline := time.After(2 * time.Minute); ; {
		select {
		case line, running := <-p.lines:
			if !running {
				p.t.Fatalf("the program ended before it printed %q", prefix)
			} else if strings.HasPrefix(line, prefix) {
				return line
			}
		case <-deadline:
			p.t.Fatalf("waited in vain for a line with %q", prefix)
		}
	}
}

// libraries are the official TypeScript clients, by their names under @modelcontextprotocol.
var libraries = []string{"sdk", "client"}

// mcpHost is client/host.js.
type mcpHost struct {
	*nodeProgram
	tokens tokens // as of its latest answer
}

type hostResponse struct {
	Open, Error string
	Result      *reply
	Tokens      tokens
}

func (s *testServer) mcpHost(library string) *mcpHost {
	s.t.Helper()
	return &mcpHost{nodeProgram: startNode(s.t, "client/host.js", s.url(), library)}
}

func (h *mcpHost) ask(tool, arguments string, values ...any) *mcpHost {
	h.t.Helper()
	_, err := fmt.Fprintf(h.input, `{"name":%q,"arguments":%s}`+"\n", tool, fmt.Sprintf(arguments, values...))
	testenv.RequireNoError(h.t, err)
	return h
}

func (h *mcpHost) answer() (answer hostResponse) {
	h.t.Helper()
	testenv.RequireNoError(h.t, json.Unmarshal([]byte(h.line("{")), &answer))
	h.tokens = answer.Tokens
	return answer
}

// link is where the host wants its person to sign in.
func (h *mcpHost) link() string {
	h.t.Helper()
	answer := h.answer()
	if answer.Open == "" {
		h.t.Fatalf("the host did not ask for a sign-in: %+v", answer)
	}
	return answer.Open
}

func (h *mcpHost) result() *reply {
	h.t.Helper()
	answer := h.answer()
	if answer.Result == nil {
		h.t.Fatalf("the host has no result: %+v", answer)
	}
	answer.Result.t, answer.Result.raw = h.t, fmt.Sprint(answer.Result.Content)
	return answer.Result
}
