package pipeline

import (
	"cmp"
	"context"
	"maps"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/policies"
	"github.com/countersign-mcp/countersign/proxy/script"
)

// arguments is the one value of a call's arguments that policy, the ERP and the audit log all receive.
type arguments struct {
	values         map[string]any // nil if they did not match the schema
	raw            any            // as received, with the answers to questions
	idempotencyKey string
	repeatOf       string
}

// validateArguments completes the arguments from the tool's questions, and checks them against its schema and the caller's masks.
func (p *Pipeline) validateArguments(ctx context.Context, access *toolAccess, req Request) (arguments, error) {
	args := arguments{raw: access.rawArguments}
	object, isObject := args.raw.(map[string]any)
	if !isObject && args.raw != nil {
		return args, &CallError{Reason: InvalidArguments, Message: "The arguments must be an object."}
	}
	object = removeBlankArguments(access.tool, object)
	var err error
	if access.tool.Questions != nil {
		if object, err = p.answerQuestions(ctx, access, req, object); err != nil {
			return args, err
		}
		args.raw = object
	}
	args.values, err = checkArguments(access, access.tool, object)
	args.idempotencyKey, _ = args.values[adapters.ArgIdempotencyKey].(string)
	args.repeatOf, _ = args.values[adapters.ArgRepeatOf].(string)
	delete(args.values, adapters.ArgIdempotencyKey)
	delete(args.values, adapters.ArgRepeatOf)
	// Valid arguments are recorded in full, also if a mask denies the call.
	return args, cmp.Or(p.checkValidatedBytes(access.RequestContext, req, args.values), err)
}

// checkArguments validates object against tool's schema. If only a mask denies them, it returns the values with the error.
func checkArguments(access *toolAccess, tool *adapters.Tool, object map[string]any) (map[string]any, error) {
	var err error
	if access.ScriptID != "" {
		object, err = script.ConvertArguments(tool.Input, object)
	}
	if err == nil {
		object, err = tool.Validate(object)
	}
	if err != nil {
		return nil, &CallError{Reason: InvalidArguments, Message: err.Error() + "."}
	}
	return object, checkMaskedFilters(access, tool, object)
}

// checkMaskedFilters denies arguments that search or sort by a masked field.
func checkMaskedFilters(access *toolAccess, tool *adapters.Tool, args map[string]any) error {
	if denial := access.gate.CheckMaskedFilter(tool, args); denial != "" {
		return &CallError{Reason: Denied, Message: denial, verdict: new(policies.Deny)}
	}
	return nil
}

// removeBlankArguments drops the proxy's own optional arguments where a model has set them to null or "".
func removeBlankArguments(tool *adapters.Tool, object map[string]any) map[string]any {
	var optional []string
	if tool.Effect != adapters.Read {
		optional = []string{adapters.ArgIdempotencyKey, adapters.ArgRepeatOf}
	} else if tool.Paging != nil || tool.Scope == adapters.ScopeUser && tool.GetPropertySchema(adapters.ArgCursor) != nil {
		optional = []string{adapters.ArgCursor}
	}
	for _, name := range optional {
		if value, isPresent := object[name]; isPresent && (value == nil || value == "") {
			object = maps.Clone(object)
			delete(object, name)
		}
	}
	return object
}
