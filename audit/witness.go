package audit

import (
	"context"
	"errors"
	"os"

	"github.com/countersign-mcp/countersign/internal/webhook"
)

// AppendCheckpoint adds a checkpoint to a file of them, and syncs it.
func AppendCheckpoint(path, signed string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(EncodeCheckpointLine(signed))
	return errors.Join(err, file.Sync(), file.Close())
}

// PostCheckpoint sends a checkpoint to a webhook.
func PostCheckpoint(ctx context.Context, address, signed string) error {
	return webhook.Post(ctx, address, nil, EncodeCheckpointLine(signed))
}
