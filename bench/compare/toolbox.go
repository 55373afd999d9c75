package main

import (
	"context"
	_ "embed"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/countersign-mcp/countersign/bench/internal/rig"
)

const toolboxVersion = "1.12.0"

//go:embed toolbox.yaml
var toolboxConfig string

// installToolbox keeps its 300 MB in the user's cache. It returns the program itself, not npm's
// launcher, whose process would hide the server's CPU time.
func installToolbox(ctx context.Context) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "countersign", "toolbox-"+toolboxVersion)
	log.Printf("using Toolbox %s from npm, in %s", toolboxVersion, dir)
	// npm fetches nothing if the package is there, and repairs an install that was cut short.
	if _, err := rig.RunCommand(exec.CommandContext(ctx, "npm", "install", "--prefix", dir, "--prefer-offline",
		"--no-audit", "--no-fund", "--ignore-scripts", "@toolbox-sdk/server@"+toolboxVersion)); err != nil {
		return "", err
	}
	programs, err := filepath.Glob(filepath.Join(dir, "node_modules", "@toolbox-sdk", "server-*", "bin", "toolbox*"))
	if err != nil || len(programs) == 0 {
		return "", fmt.Errorf("npm has no Toolbox %s for this platform", toolboxVersion)
	}
	return programs[0], nil
}

func (r *bench) startToolbox(ctx context.Context, dir, address string) (*rig.Server, error) {
	return r.startToolboxWith(ctx, dir, address, "")
}

func (r *bench) startToolboxWith(ctx context.Context, dir, address, moreTools string) (*rig.Server, error) {
	config := filepath.Join(dir, "toolbox.yaml")
	if err := os.WriteFile(config, []byte(strings.ReplaceAll(toolboxConfig, rig.WrittenBackend, r.Backend)+moreTools), 0o600); err != nil {
		return nil, err
	}
	host, port, _ := strings.Cut(address, ":")
	return rig.Start(exec.CommandContext(ctx, r.toolbox, "--config", config, "-a", host, "-p", port,
		"--disable-version-check", "--disable-reload", "--log-level", "ERROR"), address)
}
