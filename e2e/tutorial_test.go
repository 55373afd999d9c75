package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/cmd/countersign/starter"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

// The page runs as one script: a block whose fence names a path is that file, an sh block is run,
// and each line of a text block must be in the output of the sh block before it, with … for any text.
func TestTutorialRuns(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("curl"); err != nil {
		testenv.SkipIfUnavailable(t, "needs curl")
	}
	var ports []string
	for _, fixed := range []string{starter.Listen, starter.ERPListen} {
		free, err := net.Listen("tcp", "127.0.0.1:0")
		testenv.RequireNoError(t, err)
		ports = append(ports, fixed, free.Addr().String())
		testenv.RequireNoError(t, free.Close())
	}
	script := "trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n"
	var shown []string
	for _, block := range regexp.MustCompile("(?s)```(\\w+) ?(\\S*)\n(.*?)```").FindAllStringSubmatch(readFile(t, "../docs/tutorial.md"), -1) {
		switch language, path, text := block[1], block[2], block[3]; {
		case language == "text":
			shown[len(shown)-1] = text
		case language != "sh":
			script += fmt.Sprintf("mkdir -p %s; cat > %s <<'END'\n%sEND\n", filepath.Dir(path), path, text)
		case path == "fails":
			script, shown = script+"echo @@@; if "+text+"then exit 1; fi\n", append(shown, "")
		default:
			script, shown = script+"echo @@@\n"+text, append(shown, "")
		}
	}
	script = strings.NewReplacer(
		ports[0], ports[1], "countersign sample-erp", "countersign sample-erp --listen "+ports[3],
		"countersign serve", fmt.Sprintf("sed -i 's/%s/%s/; s/%s/%s/' countersign.yaml; countersign serve", ports[0], ports[1], ports[2], ports[3]),
	).Replace(script)
	shell := exec.Command("bash", "-ec", script)
	shell.Dir, shell.Env = t.TempDir(), append(os.Environ(), "PATH="+filepath.Dir(binary())+":"+os.Getenv("PATH"))
	output, err := shell.CombinedOutput()
	outputs := strings.Split(string(output), "@@@\n")[1:]
	if err != nil || len(outputs) != len(shown) {
		t.Fatalf("%v:\n%s", err, output)
	}
	for i, text := range shown {
		for line := range strings.Lines(text) {
			pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.Join(strings.Fields(line), " ")), "…", ".*")
			if !regexp.MustCompile(strings.ReplaceAll(pattern, " ", " +")).MatchString(outputs[i]) {
				t.Errorf("%q is not in:\n%s", line, outputs[i])
			}
		}
	}
}
