// Import measures `countersign import` on the descriptions that it is given, then `check` and the start of a server
// with the largest adapter. It fails if one misses its target. Memory is as Linux reports it.
package main

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/countersign-mcp/countersign/adapters"
)

const (
	maxImportTime = 5 * time.Second
	maxImportMB   = 500
	maxStartTime  = 3 * time.Second
)

var (
	summary = regexp.MustCompile(`: (\d+) tools?, (\d+) skipped`)
	toolKey = regexp.MustCompile(`(?m)^  (\w+):$`)
)

func main() {
	tools := flag.Int("tools", 2000, "repeat the largest adapter's tools until it has this many")
	flag.Parse()
	if flag.NArg() == 0 {
		log.Fatal("give the descriptions: go run ./bench/import [-tools N] FILE...")
	}
	if err := run(flag.Args(), *tools); err != nil {
		log.Fatal(err)
	}
}

type bench struct {
	dir, countersign string
	table            *tabwriter.Writer
	misses           []error
}

func run(descriptions []string, minTools int) error {
	dir, err := os.MkdirTemp("", "countersign-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b := &bench{dir: dir, countersign: filepath.Join(dir, "countersign"), table: tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	if out, err := exec.Command("go", "build", "-o", b.countersign, "github.com/countersign-mcp/countersign/cmd/countersign").CombinedOutput(); err != nil {
		return fmt.Errorf("building: %w\n%s", err, out)
	}
	fmt.Printf("%s/%s, %d cores\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	fmt.Fprintln(b.table, "\ttools\tskipped\tseconds\tCPU seconds\tMB")
	largest, maxTools := "", 0
	for i, description := range descriptions {
		adapter := filepath.Join(dir, strconv.Itoa(i)+".yaml")
		command, startedAt := exec.Command(b.countersign, "import", description, "--out", adapter), time.Now()
		out, err := command.CombinedOutput()
		if err != nil {
			return fmt.Errorf("%w\n%s", err, out)
		}
		counts := summary.FindStringSubmatch(string(out))
		if megabytes := b.report("import "+filepath.Base(description), counts[1]+"\t"+counts[2], command, time.Since(startedAt), maxImportTime); megabytes > maxImportMB {
			b.misses = append(b.misses, fmt.Errorf("%s took more than %d MB", description, maxImportMB))
		}
		if tools, _ := strconv.Atoi(counts[1]); tools > maxTools {
			largest, maxTools = adapter, tools
		}
	}
	err = b.serve(largest, 1)
	if copies := (minTools + maxTools - 1) / maxTools; err == nil && copies > 1 {
		err = b.serve(largest, copies)
	}
	return errors.Join(append(b.misses, err, b.table.Flush())...)
}

func (b *bench) report(label, counts string, command *exec.Cmd, elapsedTime, maximum time.Duration) (megabytes int64) {
	state := command.ProcessState
	megabytes = state.SysUsage().(*syscall.Rusage).Maxrss / 1000
	fmt.Fprintf(b.table, "%s\t%s\t%.2f\t%.2f\t%d\n", label, counts, elapsedTime.Seconds(), (state.UserTime() + state.SystemTime()).Seconds(), megabytes)
	if elapsedTime > maximum {
		b.misses = append(b.misses, fmt.Errorf("%s took more than %s", label, maximum))
	}
	return megabytes
}

// serve times a check and a start, with a policy, and with every tool granted.
func (b *bench) serve(adapterPath string, copies int) error {
	tools, err := b.writeSite(adapterPath, copies)
	if err != nil {
		return err
	}
	counts := strconv.Itoa(tools) + "\t"
	check, startedAt := exec.Command(b.countersign, "check"), time.Now()
	check.Dir = b.dir
	if out, err := check.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	b.report("check", counts, check, time.Since(startedAt), maxStartTime)

	server, startedAt := exec.Command(b.countersign, "serve"), time.Now()
	server.Dir = b.dir
	logged, err := server.StderrPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		return err
	}
	lines, serving := bufio.NewScanner(logged), false
	for !serving && lines.Scan() {
		serving = strings.Contains(lines.Text(), `"serving"`)
	}
	elapsedTime := time.Since(startedAt)
	_, _ = server.Process.Kill(), server.Wait() // it ends by being killed
	if !serving {
		return errors.New("the server did not start")
	}
	b.report("start", counts, server, elapsedTime, maxStartTime)
	return nil
}

func (b *bench) writeSite(adapterPath string, copies int) (tools int, err error) {
	imported, err := os.ReadFile(adapterPath)
	if err != nil {
		return 0, err
	}
	adapter, err := adapters.Parse(adapterPath, string(imported))
	if err != nil {
		return 0, err
	}
	_, toolsText, _ := strings.Cut(string(imported), "\ntools:\n")
	for i := 1; i < copies; i++ {
		imported = append(imported, toolKey.ReplaceAllString(toolsText, "  ${1}Copy"+strconv.Itoa(i)+":")...)
	}
	var grants []string
	for _, tool := range adapter.Tools {
		grants = append(grants, tool.Permission)
	}
	valued := func(names []string) string { return strings.Join(append(names, "unused"), ": x, ") + ": x" }
	configuration := fmt.Sprintf(`listen: 127.0.0.1:0
policies: policies
erps: {erp: {adapter: erp.yaml, url: "http://127.0.0.1:1", secrets: {%s}}}
orgs: {acme: {erp: erp, vars: {%s}}}
roles: {all: {grants: [%s]}}
`, valued(adapter.Secrets), valued(adapter.Vars), strings.Join(grants, ", "))
	const policy = "package countersign\n\ndeny contains \"No.\" if input.tool.effect == \"write\"\n"
	err = os.MkdirAll(filepath.Join(b.dir, "policies"), 0o750)
	for name, text := range map[string]string{"erp.yaml": string(imported), "countersign.yaml": configuration, "policies/policy.rego": policy} {
		err = errors.Join(err, os.WriteFile(filepath.Join(b.dir, name), []byte(text), 0o600))
	}
	return copies * len(adapter.Tools), err
}
