package ledger

import (
	"bytes"
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/audit"
)

var actionPattern = regexp.MustCompile(`^[a-z_]+\.[a-z_]+$`)

// listStringLiterals returns the string literals under node, with the values of the constants that it names.
func listStringLiterals(node ast.Node, constants map[string]string) (literals []string) {
	ast.Inspect(node, func(node ast.Node) bool {
		if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
			literals = append(literals, must(strconv.Unquote(literal.Value)))
		}
		if name, ok := node.(*ast.Ident); ok && constants[name.Name] != "" {
			literals = append(literals, constants[name.Name])
		}
		return true
	})
	return literals
}

func parseModule(t *testing.T) (files []*ast.File) {
	err := filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == "node_modules" {
			return fs.SkipDir
		}
		if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
			files = append(files, must(parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// listAdminActions finds the actions in each function of the module that appends an admin record.
func listAdminActions(t *testing.T) (actions []string) {
	constants := map[string]string{}
	var functions []*ast.FuncDecl
	for _, file := range parseModule(t) {
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.FuncDecl:
				functions = append(functions, node)
				return false
			case *ast.ValueSpec:
				literals := listStringLiterals(node, nil)
				if len(node.Names) != 1 || len(literals) != 1 || strings.HasSuffix(node.Names[0].Name, "File") {
					return false
				}
				constants[node.Names[0].Name] = literals[0]
				if name, ok := node.Type.(*ast.Ident); ok && name.Name == "ApprovalState" && !slices.Contains([]ApprovalState{Pending, Used}, ApprovalState(literals[0])) {
					actions = append(actions, "approval."+literals[0])
				}
			}
			return true
		})
	}
	for _, function := range functions {
		appendsAdminRecord := false
		ast.Inspect(function, func(node ast.Node) bool {
			if field, ok := node.(*ast.KeyValueExpr); ok {
				appendsAdminRecord = appendsAdminRecord || getSelectorName(field.Value) == "Admin"
			}
			if call, ok := node.(*ast.CallExpr); ok {
				name := getSelectorName(call.Fun)
				appendsAdminRecord = appendsAdminRecord || name == "recordAdmin" || name == "recordUserEvent"
				if name == "recordApproval" {
					for _, suffix := range listStringLiterals(call.Args[2], constants) {
						actions = append(actions, "approval."+suffix)
					}
				}
			}
			return true
		})
		for _, literal := range listStringLiterals(function, constants) {
			if appendsAdminRecord && actionPattern.MatchString(literal) {
				actions = append(actions, literal)
			}
		}
	}
	return actions
}

func getSelectorName(expression ast.Expr) string {
	if selector, ok := expression.(*ast.SelectorExpr); ok {
		return selector.Sel.Name
	}
	return ""
}

func TestEveryAdminActionIsClassifiedForRestore(t *testing.T) {
	actions := listAdminActions(t)
	for _, action := range actions {
		if _, existing := adminHandlers[action]; !existing {
			t.Errorf("adminHandlers has no entry for %q; add one that applies it, or nil if a restore has nothing to apply", action)
		}
	}
	for action := range adminHandlers {
		if !slices.Contains(actions, action) {
			t.Errorf("listAdminActions did not find %q", action)
		}
	}
}

// backupThen takes a backup, runs change, and returns the backup's path with an export of the whole log.
func (r *fixture) backupThen(t *testing.T, change func()) (string, *AuditExport) {
	path := filepath.Join(t.TempDir(), "backup")
	r.must(r.Backup(t.Context(), "admin", path))
	change()
	var export []byte
	signed := must(r.ReadLog(t.Context(), func(int64) {}, func(entry audit.Entry) error {
		export = entry.AppendLine(export)
		return nil
	}))
	mapGroups := func(groups []string) []string {
		if slices.Contains(groups, "cn=finance,dc=example") {
			return []string{"acme"}
		}
		return nil
	}
	return path, &AuditExport{Reader: bytes.NewReader(append(export, audit.EncodeCheckpointLine(signed)...)), Groups: mapGroups}
}

func (r *fixture) restoreWithExport(t *testing.T, path string, export *AuditExport) *fixture {
	restored := &fixture{Ledger: &Ledger{dir: t.TempDir()}, t: t, clock: r.clock, database: newDatabase()}
	_, _, err := RestoreWithExport(t.Context(), "admin", path, restored.dir, restored.database, export)
	r.must(err)
	restored = restored.openReplica()
	must(restored.verify())
	return restored
}

func TestExportWithUnknownEffectsLeavesKeysAndWritesSuspended(t *testing.T) {
	for name, record := range map[string]audit.Record{
		"action":          {Kind: audit.Admin, Action: "tool.quarantine"},
		"kind":            {Kind: "quarantine"},
		"switch":          {Kind: audit.Admin, Action: "org.set", Org: "acme", Change: map[string]string{"quarantined": "true"}},
		"earlier restore": {Kind: audit.Admin, Action: "ledger.restore"},
	} {
		r := newFixture(t, t.TempDir())
		record.Time = noon
		path, export := r.backupThen(t, func() { r.must(r.Record(record)) })
		if suspension := must(r.restoreWithExport(t, path, export).ReadSuspension()); suspension != (Suspension{KeyCount: 1, Writes: true}) {
			t.Errorf("%s: the suspension is %+v", name, suspension)
		}
	}
}

func TestExportRestoresAProvidersPeople(t *testing.T) {
	r := newFixture(t, t.TempDir())
	vouch := func(id string, groups ...string) {
		r.setTime(r.now().Add(time.Second))
		must(r.UpsertOIDCUser(Person{ID: id, Issuer: "https://provider.example", Subject: id, Groups: groups, Checked: r.now()}))
	}
	for _, id := range []string{"leaver", "mover"} {
		vouch(id, "cn=finance,dc=example")
		r.must(r.CreateKey("admin", Key{ID: id, Org: "acme", Name: id, Owner: id}, []byte(id)))
	}
	path, export := r.backupThen(t, func() {
		vouch("leaver", "cn=sales,dc=example")
		vouch("mover", "cn=sales,dc=example", "cn=finance,dc=example")
		vouch("newcomer", "cn=finance,dc=example")
		r.must(r.SetDisabled("admin", "newcomer", true))
	})
	restored := r.restoreWithExport(t, path, export)
	if _, _, err := restored.GetActiveKeyByID("leaver"); !errors.Is(err, ErrNotFound) {
		t.Errorf("the key of a person who left the group: %v, expected ErrNotFound", err)
	}
	if _, _, err := restored.GetActiveKeyByID("mover"); err != nil {
		t.Errorf("the key of a person who stayed in the group: %v", err)
	}
	if must(restored.GetUserBySubject("https://provider.example", "newcomer")).Disabled.IsZero() {
		t.Error("a person who first signed in after the backup is no longer disabled")
	}
}

func TestRotationWithoutEndorsementNeedsATrustedKey(t *testing.T) {
	r := newFixture(t, t.TempDir())
	var next *audit.Signer
	path, export := r.backupThen(t, func() {
		next = must(r.Signer.Rotate(must(r.GetLogSize())))
		r.must(r.Record(audit.Record{Time: noon, Kind: audit.Admin, Action: "rotate.signing_key", Change: map[string]string{"key": next.String()}}))
	})
	_, _, err := RestoreWithExport(t.Context(), "admin", path, t.TempDir(), newDatabase(), export)
	assertErrorContains(t, err, "--audit-key")

	must(export.Reader.(*bytes.Reader).Seek(0, 0))
	export.TrustedKey = &next.PublicKey
	if key := r.restoreWithExport(t, path, export).Signer.String(); !strings.Contains(key, ","+strings.Split(next.String(), ",")[0]+"@") {
		t.Errorf("the restored key %s does not list the rotated one as retired", key)
	}
}
