package transport

import (
	"io"
	"net/http"
	"slices"
	"time"
)

// A client has transferTimeout to send a request or receive a reply, and progressTimeout for each chunk of it.
// Without them it could hold a request slot and its memory indefinitely.
const (
	transferTimeout    = time.Minute
	progressTimeout    = 10 * time.Second
	uploadChunkBytes   = 8 << 10
	downloadChunkBytes = 64 << 10
)

// computeChunkDeadline returns the deadline for the next chunk of a transfer that began at start.
func computeChunkDeadline(start time.Time) time.Time {
	return start.Add(min(time.Since(start)+progressTimeout, transferTimeout))
}

// deadlineReader reads a request body under the chunk deadlines.
type deadlineReader struct {
	body      io.Reader
	writer    http.ResponseWriter
	start     time.Time
	remaining int // bytes of the current chunk
	err       error
}

func (r *deadlineReader) Read(buffer []byte) (count int, err error) {
	// After the body's end, a deadline would apply to net/http's disconnect detection and cancel the request.
	if r.err != nil {
		return 0, r.err
	}
	if r.remaining <= 0 {
		r.remaining = uploadChunkBytes
		_ = http.NewResponseController(r.writer).SetReadDeadline(computeChunkDeadline(r.start)) // fails only if the client is gone
	}
	count, r.err = r.body.Read(buffer)
	r.remaining -= count
	return count, r.err
}

// writeWithDeadlines writes body under the chunk deadlines.
func writeWithDeadlines(w http.ResponseWriter, body []byte) (written int, err error) {
	start := time.Now()
	for chunk := range slices.Chunk(body, downloadChunkBytes) {
		_ = http.NewResponseController(w).SetWriteDeadline(computeChunkDeadline(start)) // fails only if the client is gone
		count, err := w.Write(chunk)
		written += count
		if err != nil {
			return written, err
		}
	}
	return written, nil
}
