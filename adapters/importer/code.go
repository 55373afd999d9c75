package importer

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

// lineWidth is where a list in an expression goes on to the next line.
const lineWidth = 100

var identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// code is jq. A description's text gets into it only through quote, as a string literal.
type code string

// quoteString writes a JSON string, which jq reads as the same text: `\(` becomes `\\(`. What YAML does not print is escaped too.
func quoteString(text string) code {
	return code(unprintable.ReplaceAllStringFunc(string(jsonvalue.Encode(text)), func(letter string) string {
		return fmt.Sprintf(`\u%04x`, []rune(letter)[0])
	}))
}

var unprintable = regexp.MustCompile(`[\x7f-\x{9f}\x{2028}\x{2029}\x{feff}\x{fffe}\x{ffff}]`)

// formatJQ fills a format with code, and quotes any plain string.
func formatJQ(format string, values ...any) code {
	for i, value := range values {
		if text, isText := value.(string); isText {
			values[i] = quoteString(text)
		}
	}
	return code(fmt.Sprintf(format, values...))
}

func buildIndexExpression(operand code, name string) code {
	if identifier.MatchString(name) {
		return operand + "." + code(name)
	}
	return operand + "." + quoteString(name)
}

// joinPipeline leaves out the stages that are empty.
func joinPipeline(stages ...code) code {
	stages = slices.DeleteFunc(stages, func(stage code) bool { return stage == "" })
	if joined := joinCode(stages, " | "); len(joined) <= lineWidth {
		return joined
	}
	return joinCode(stages, "\n| ")
}

func joinCode(parts []code, separator code) (joined code) {
	var text strings.Builder
	for i, part := range parts {
		if i > 0 {
			text.WriteString(string(separator))
		}
		text.WriteString(string(part))
	}
	return code(text.String())
}

func indentCode(c code) code { return code(strings.ReplaceAll(string(c), "\n", "\n  ")) }

// encloseCode lists parts between brackets, on as many lines as they need.
func encloseCode(opening code, parts []code, closing code) code {
	if joined := joinCode(parts, ", "); len(joined) <= lineWidth {
		return opening + indentCode(joined) + closing
	}
	var lines []code
	for _, part := range parts {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+len(part) < lineWidth {
			lines[last] += ", " + part
		} else {
			lines = append(lines, part)
		}
	}
	return opening + indentCode("\n"+joinCode(lines, ",\n")) + "\n" + closing
}

func buildArrayLiteral(items []string) code {
	parts := make([]code, len(items))
	for i, text := range items {
		parts[i] = quoteString(text)
	}
	return encloseCode("[", parts, "]")
}

// buildObjectLiteral takes values of code, or of text.
func buildObjectLiteral(fields mapping) code {
	parts := make([]code, len(fields))
	for i, field := range fields {
		value := formatJQ("%s", field.value)
		if _, isCode := field.value.(code); isCode && strings.ContainsAny(string(value), "|/+") {
			value = "(" + value + ")"
		}
		parts[i] = formatJQ("%s: %s", field.key, value)
	}
	return encloseCode("{", parts, "}")
}
