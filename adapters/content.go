package adapters

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"mime"
	"mime/multipart"
	"net/textproto"
	"slices"
	"unicode/utf8"

	"github.com/countersign-mcp/countersign/adapters/jq"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

// addContent sends one text or file as the whole body.
func addContent(ctx context.Context, e *expression, scope map[string]any, outgoingRequest *request) error {
	content, err := evalObject(ctx, scope, e)
	if err != nil {
		return err
	}
	mediaType, data, err := readContent(content)
	outgoingRequest.body = data
	outgoingRequest.header.Set("Content-Type", mediaType)
	return err
}

// readContent takes {type, text} or {type, base64}.
func readContent(content map[string]any) (mediaType string, data []byte, err error) {
	mediaType = "application/octet-stream"
	if input := content["type"]; input != nil {
		name, parameters, err := mime.ParseMediaType(jsonvalue.Text(input))
		if err != nil {
			return "", nil, jq.NotAllowedError("a media type, such as application/pdf")
		}
		mediaType = mime.FormatMediaType(name, parameters)
	}
	if text := content["text"]; text != nil {
		return mediaType, []byte(jsonvalue.Text(text)), nil
	}
	encoded, _ := content["base64"].(string)
	if data, err = base64.StdEncoding.DecodeString(encoded); err != nil {
		return "", nil, jq.NotAllowedError("base64")
	}
	return mediaType, data, nil
}

func addMultipart(ctx context.Context, e *expression, scope map[string]any, outgoingRequest *request) error {
	fields, err := evalObject(ctx, scope, e)
	if err != nil {
		return err
	}
	var body bytes.Buffer
	writer := multipart.NewWriter(&body)
	// No part can hold its own hash, and an approver is shown the same bytes that are sent.
	if err := writer.SetBoundary(fmt.Sprintf("%x", sha256.Sum256(jsonvalue.Encode(fields)))); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		for _, value := range toValueList(fields[name]) {
			if err := addPart(writer, name, value); err != nil {
				return err
			}
		}
	}
	err = writer.Close()
	outgoingRequest.body = body.Bytes()
	outgoingRequest.header.Set("Content-Type", writer.FormDataContentType())
	return err
}

func addPart(writer *multipart.Writer, name string, value any) error {
	content, isContent := value.(map[string]any)
	if !isContent {
		return writer.WriteField(name, jsonvalue.Text(value))
	}
	mediaType, data, err := readContent(content)
	if err != nil {
		return err
	}
	disposition := mime.FormatMediaType("form-data", map[string]string{"name": name})
	if filename, ok := content["filename"].(string); ok {
		disposition = multipart.FileContentDisposition(name, filename)
	}
	part, err := writer.CreatePart(textproto.MIMEHeader{"Content-Disposition": {disposition}, "Content-Type": {mediaType}})
	if err == nil {
		_, err = part.Write(data)
	}
	return err
}

// toFileValue is a body that is not JSON, in the form that readContent takes.
func (r reply) toFileValue() any {
	switch {
	case r.text == "":
		return nil
	case utf8.Valid(r.isComplete):
		return map[string]any{"type": r.header.Get("Content-Type"), "text": string(r.isComplete)}
	default:
		return map[string]any{"type": r.header.Get("Content-Type"), "base64": base64.StdEncoding.EncodeToString(r.isComplete)}
	}
}

// toValueList lists the values that a field of a query or form is sent with.
func toValueList(field any) []any {
	values, ok := field.([]any)
	if !ok {
		values = []any{field}
	}
	return slices.DeleteFunc(slices.Clone(values), func(value any) bool { return value == nil })
}
