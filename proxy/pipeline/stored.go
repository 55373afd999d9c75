package pipeline

import (
	"time"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
)

const maxStoredDepth = 1000

// recoveryPayload is what the ledger keeps of a pending write, so that any replica can search the ERP for it.
type recoveryPayload struct {
	Args, Facts map[string]any
	Time        time.Time
	Masks       policies.Masks

	MaskedValues map[string]any // that the look-ups returned, to redact them in a recovered result
}

func (p recoveryPayload) encode() []byte {
	fields := map[string]any{"args": p.Args, "facts": p.Facts, "time": p.Time.Format(time.RFC3339Nano), "masks": []string(p.Masks)}
	if len(p.MaskedValues) > 0 {
		fields["masked_values"] = p.MaskedValues
	}
	return jsonvalue.Encode(fields)
}

func decodeRecoveryPayload(data []byte) (payload recoveryPayload, err error) {
	fields := DecodeObject(data)
	payload.Args, _ = fields["args"].(map[string]any)
	payload.Facts, _ = fields["facts"].(map[string]any)
	payload.MaskedValues, _ = fields["masked_values"].(map[string]any)
	payload.Masks = toStrings(fields["masks"])
	payload.Time, err = time.Parse(time.RFC3339Nano, jsonvalue.Text(fields["time"]))
	return payload, err
}

// storedResponse is what the ledger keeps of a write's response, with the masks under which it was redacted.
type storedResponse struct {
	Result       map[string]any
	MaskedFields []string
	Masks        policies.Masks
}

func (s storedResponse) encode() []byte {
	return jsonvalue.Encode(map[string]any{"result": s.Result, "masked": s.MaskedFields, "masks": []string(s.Masks)})
}

// ReplayedResponse is a stored response as its caller may see it now.
type ReplayedResponse struct {
	Value        map[string]any
	MaskedFields []string
	Message      string
}

// DecodeStoredResponse returns the stored response of call under currentMasks.
func DecodeStoredResponse(call ledger.Call, currentMasks policies.Masks) ReplayedResponse {
	fields := DecodeObject(call.Reply)
	response := ReplayedResponse{Value: map[string]any{}, Message: call.Message}
	storedMasks := policies.Masks(toStrings(fields["masks"]))
	if result, isStored := fields["result"].(map[string]any); isStored {
		response.Value, response.MaskedFields = maskStoredResult(result, currentMasks.Without(storedMasks))
		response.MaskedFields = append(toStrings(fields["masked"]), response.MaskedFields...)
	} else if call.State == ledger.Done {
		response.Message = "The write is done, but its result is not kept; read the record if you need it."
	}
	// A failure's message was redacted under storedMasks, and cannot be redacted for others.
	if call.State != ledger.Done && fields != nil && !storedMasks.ContainsAll(currentMasks) {
		response.Message = "The details are withheld, since your masks have changed; an administrator can find them by the call id."
	}
	return response
}

// maskStoredResult applies the masks that the caller has gained since result was redacted.
// The ERP's responses are no longer available, so any string that could quote one of their values is removed.
func maskStoredResult(result map[string]any, addedMasks policies.Masks) (masked map[string]any, removedFields []string) {
	if len(addedMasks) == 0 {
		return result, nil
	}
	masked, removedFields = addedMasks.RedactResult(result, func(map[string]any) bool { return false })
	masked, uncheckedFields := policies.RemoveUncheckedText(masked)
	return masked, append(removedFields, uncheckedFields...)
}

// DecodeObject decodes JSON that the proxy encoded itself. It returns nil for erased data.
func DecodeObject(data []byte) map[string]any {
	value, _ := jsonvalue.Decode(data, maxStoredDepth)
	object, _ := value.(map[string]any)
	return object
}

func toStrings(value any) (values []string) {
	elements, _ := value.([]any)
	for _, element := range elements {
		values = append(values, jsonvalue.Text(element))
	}
	return values
}
