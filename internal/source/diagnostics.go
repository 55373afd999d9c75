// Package source reads the files that people write, and reports their diagnostics with file, line and remedy.
//
// Parse returns a Node, which tracks its file and line. Decoding and validation add to a shared
// Diagnostics list instead of stopping at the first error, so one run reports every problem.
package source

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxFileBytes bounds a configuration, adapter or policy file.
const MaxFileBytes = 32 << 20

// Diagnostic is one thing wrong in a file.
type Diagnostic struct {
	File    string
	Line    int // 0 when the file as a whole is at fault
	Message string
}

func (f Diagnostic) Error() string {
	if f.Line == 0 {
		return f.File + ": " + f.Message
	}
	return fmt.Sprintf("%s:%d: %s", f.File, f.Line, f.Message)
}

// Diagnostics collects all that is wrong, so that one run reports it.
type Diagnostics []Diagnostic

// Add records a diagnostic for file and line, ignoring duplicates.
func (f *Diagnostics) Add(file string, line int, format string, values ...any) {
	if diagnostic := (Diagnostic{file, line, fmt.Sprintf(format, values...)}); !slices.Contains(*f, diagnostic) {
		*f = append(*f, diagnostic)
	}
}

// Err is nil, or an error with a line for each diagnostic in the order of the files.
func (f *Diagnostics) Err() error {
	slices.SortStableFunc(*f, func(a, b Diagnostic) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
	errs := make([]error, len(*f))
	for i, diagnostic := range *f {
		errs[i] = diagnostic
	}
	return errors.Join(errs...)
}

// ReadText reads a file as UTF-8 with Unix line ends.
func ReadText(path string) (string, error) {
	file, err := os.Open(path)
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return "", Diagnostic{File: path, Message: "cannot be read: " + pathError.Err.Error()}
	}
	defer file.Close()
	return ReadAll(path, file)
}

// ReadAll is ReadText for a file that is already open.
func ReadAll(path string, file io.Reader) (string, error) {
	text, err := io.ReadAll(io.LimitReader(NewBOMReader(file), MaxFileBytes+1))
	if err != nil {
		return "", Diagnostic{File: path, Message: "cannot be read: " + err.Error()}
	}
	if len(text) > MaxFileBytes {
		return "", Diagnostic{File: path, Message: fmt.Sprintf("is larger than %d MiB; split it", MaxFileBytes>>20)}
	}
	return NormalizeNewlines(string(text)), nil
}

// NormalizeNewlines ends each line with a line feed alone.
func NormalizeNewlines(text string) string {
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
}

// NewBOMReader honours and drops a byte-order mark.
func NewBOMReader(reader io.Reader) io.Reader {
	return transform.NewReader(reader, unicode.BOMOverride(transform.Nop))
}

// SuggestName gives the remedy for a name that is not among the known ones.
func SuggestName(name string, validNames []string) string {
	validNames = slices.Sorted(slices.Values(validNames))
	if nearest, ok := FindNearest(name, validNames); ok {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	const maxSuggestions = 24
	switch {
	case len(validNames) == 0:
		return "none is defined"
	case len(validNames) > maxSuggestions:
		return "use one of " + strings.Join(validNames[:maxSuggestions], ", ") + ", …"
	default:
		return "use one of " + strings.Join(validNames, ", ")
	}
}

// FindNearest finds the known name that name is most likely a misspelling of.
func FindNearest(name string, validNames []string) (nearest string, ok bool) {
	minDistance := min(3, len(name)/3+1) + 1
	for _, candidate := range validNames {
		if max(len(name)-len(candidate), len(candidate)-len(name)) >= minDistance {
			continue
		}
		if distance := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate)); distance < minDistance {
			nearest, ok, minDistance = candidate, true, distance
		}
	}
	return nearest, ok
}
