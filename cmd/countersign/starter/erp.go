package starter

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/countersign-mcp/countersign/internal/sampleerp"
)

// ServeERP runs the ERP that the starter is written for, until ctx is done.
func ServeERP(ctx context.Context, listener net.Listener) error {
	server := &http.Server{Handler: sampleerp.New(), ReadHeaderTimeout: 10 * time.Second}
	// The books die with the process, so there is nothing to finish.
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
