package adapters

import (
	"context"
	"fmt"
	"net/http"
)

// getETag is the version of the record in a reply: its header, or else where OData v4 or v2 puts it.
func (r reply) getETag() any {
	if header := r.header.Get("ETag"); header != "" {
		return header
	}
	field := func(value any, name string) any {
		object, _ := value.(map[string]any)
		return object[name]
	}
	if v4 := field(r.body, "@odata.etag"); v4 != nil {
		return v4
	}
	return field(field(field(r.body, "d"), "__metadata"), "etag")
}

// addIfMatch fails without a version, since the request would then change a record that policy has not judged.
func addIfMatch(ctx context.Context, version *expression, scope map[string]any, header http.Header) error {
	if version == nil {
		return nil
	}
	value, err := version.eval(ctx, scope)
	if err != nil {
		return err
	}
	if etag, _ := value.(string); etag == "" {
		return fmt.Errorf("%s: if_match yields no ETag", version.Place)
	}
	return setHeaders(header, map[string]any{"If-Match": value})
}
