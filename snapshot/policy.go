package snapshot

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/source"
	"github.com/countersign-mcp/countersign/policies"
)

// LoadPolicy compiles a configuration's policy, or a draft in its place, and reaches no ERP.
func LoadPolicy(c *config.Config, draft string) (*policies.Policy, error) {
	resourcesByERP, err := loadERPResources(c)
	if err != nil {
		return nil, err
	}
	if draft == "" {
		loaded, err := loadPolicy(c, resourcesByERP, readLocalBundle(c), nil)
		return loaded.policy, err
	}
	return loadDraft(c, resourcesByERP, draft)
}

// LoadSchema is the schema of a policy's input. The policy itself may have faults.
func LoadSchema(c *config.Config) (map[string]any, error) {
	resourcesByERP, err := loadERPResources(c)
	if err != nil {
		return nil, err
	}
	return policies.BuildInputSchema(c, buildCatalogue(resourcesByERP)), nil
}

// BundleCheck returns an error if a verified bundle must not be activated.
type BundleCheck func(policies.BundleVersion) error

// loadedPolicy is a compiled policy and where it came from.
type loadedPolicy struct {
	policy        *policies.Policy
	files         []policies.File
	bundleVersion *policies.BundleVersion
}

// loadPolicyWithFallback falls back on the last good bundle, so that a bad one holds up neither a start nor a change to the other files.
func (s *Snapshot) loadPolicyWithFallback(resourcesByERP map[string]*erpResources, fetched FetchResult, checkBundle BundleCheck) error {
	loaded, err := loadPolicy(s.Config, resourcesByERP, fetched, checkBundle)
	if err != nil && s.Config.Bundle != nil {
		fetched = readCachedBundle(s.Config)
		if fallback, errFallback := loadPolicy(s.Config, resourcesByERP, fetched, checkBundle); errFallback == nil {
			loaded, s.BundleErr, err = fallback, err, nil
		}
	}
	s.Policy, s.BundleVersion, s.bundle = loaded.policy, loaded.bundleVersion, fetched.Archive
	s.policySources = listPolicySources(withAppRules(resourcesByERP, loaded.files), s.Config.Bundle != nil)
	return err
}

func loadDraft(c *config.Config, resourcesByERP map[string]*erpResources, dir string) (*policies.Policy, error) {
	files, err := policies.ReadDirectory(dir)
	if err != nil {
		return nil, err
	}
	return compilePolicy(c, resourcesByERP, files)
}

func loadShadow(c *config.Config, resourcesByERP map[string]*erpResources) (*policies.Policy, error) {
	files, err := readConfiguredDirectory(c, "shadow", c.Shadow)
	if err != nil {
		return nil, err
	}
	return compilePolicy(c, resourcesByERP, files)
}

// readConfiguredDirectory reads the policy directory under a configuration key. A directory without
// rules or data is an error, since a failed checkout or mount would otherwise allow every call.
func readConfiguredDirectory(c *config.Config, key, dir string) ([]policies.File, error) {
	files, err := policies.ReadDirectory(dir)
	var diagnostics source.Diagnostics
	switch node := c.Place.WithDiagnostics(&diagnostics).Key(key); {
	case errors.As(err, new(*fs.PathError)):
		node.Errorf("%v; %s names a directory of .rego files", err, key)
	case err != nil:
		return nil, err
	case len(listPolicySources(files, false)) == 0:
		node.Errorf("the directory %s is empty of rules and data; add a .rego file or a data.yaml, or remove the key %s", dir, key)
	}
	return files, diagnostics.Err()
}

func loadPolicy(c *config.Config, resourcesByERP map[string]*erpResources, fetched FetchResult, checkBundle BundleCheck) (loaded loadedPolicy, err error) {
	if c.Policies != "" {
		loaded.files, err = readConfiguredDirectory(c, "policies", c.Policies)
	}
	if err := errors.Join(err, fetched.Err); err != nil {
		return loadedPolicy{}, err
	}
	if c.Bundle != nil {
		bundle, err := policies.ReadBundle(fetched.Archive, c.Bundle)
		if err == nil && checkBundle != nil {
			err = checkBundle(bundle.Version)
		}
		if err != nil {
			return loadedPolicy{}, err
		}
		loaded.files, loaded.bundleVersion = append(loaded.files, bundle.Files...), &bundle.Version
	}
	loaded.policy, err = compilePolicy(c, resourcesByERP, loaded.files)
	return loaded, err
}

// compilePolicy adds the apps' rules to a company's.
func compilePolicy(c *config.Config, resourcesByERP map[string]*erpResources, files []policies.File) (*policies.Policy, error) {
	return policies.Load(c, buildCatalogue(resourcesByERP), withAppRules(resourcesByERP, files))
}

func withAppRules(resourcesByERP map[string]*erpResources, files []policies.File) []policies.File {
	files = slices.Clone(files)
	for _, name := range config.SortedKeys(resourcesByERP) {
		files = append(files, resourcesByERP[name].rules...)
	}
	return files
}

func buildCatalogue(resourcesByERP map[string]*erpResources) policies.Catalogue {
	catalogue := policies.Catalogue{}
	for name, resources := range resourcesByERP {
		catalogue[name] = resources.tools
	}
	return catalogue
}
