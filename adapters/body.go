package adapters

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

const (
	// memoryPerBodyByte covers a body, its decoded strings, and the encodings of the result that is made from it.
	memoryPerBodyByte = 8
	// memoryPerTreeByte covers the decoded maps and slices, and the copy that mapping and masking make of them.
	memoryPerTreeByte = 2
	// maxTreeFactor times the memory budget bounds the decoded maps and slices of a call that has not written.
	maxTreeFactor      = 3
	initialBufferBytes = 1 << 10
)

var (
	errReplyTooLarge = errors.New("the reply exceeds max_reply_bytes")
	errTreeTooLarge  = errors.New("the decoded replies exceed the memory limit of one call")
	errNoReplyMemory = errors.New("no memory for the reply became free within max_wait")
)

// requestTimeout cancels a request with the cause context.DeadlineExceeded. Unlike a context's deadline, it can be suspended.
type requestTimeout struct {
	timer    *time.Timer
	deadline time.Time
}

func withRequestTimeout(parent context.Context, timeout time.Duration) (context.Context, requestTimeout, func()) {
	ctx, cancel := context.WithCancelCause(parent)
	timer := time.AfterFunc(timeout, func() { cancel(context.DeadlineExceeded) })
	return ctx, requestTimeout{timer, time.Now().Add(timeout)}, func() {
		timer.Stop()
		cancel(nil)
	}
}

// suspendDuring runs wait without counting its time.
func (t *requestTimeout) suspendDuring(wait func()) {
	remaining := time.Until(t.deadline)
	t.timer.Stop()
	wait()
	t.deadline = time.Now().Add(remaining)
	t.timer.Reset(remaining)
}

// bodyReader reads one reply within the memory budget. A reply to a call that has written is delayed, but never dropped.
type bodyReader struct {
	erp     *ERP
	out     *request
	timeout requestTimeout

	initialLeaseSize int64
	waited           time.Duration
}

// readReply reads, closes and decodes response's body. On an error the lease returns to its earlier size.
func (b *bodyReader) readReply(ctx context.Context, response *http.Response) (reply, error) {
	defer response.Body.Close()
	lease := b.out.memory
	if lease != nil {
		b.initialLeaseSize = lease.Size()
	}
	body, err := b.readBody(ctx, response)
	size := len(body)
	if err == nil {
		body = convertToUTF8(response.Header, body)
		err = b.reserveForDecoding(ctx, body)
	}
	if err != nil {
		if lease != nil {
			lease.ForceResize(b.initialLeaseSize)
		}
		return reply{}, err
	}
	incoming := decodeReply(response.StatusCode, response.Header, body)
	incoming.size = size
	return incoming, nil
}

// readBody reserves memory before each allocation, by the decompressed size.
func (b *bodyReader) readBody(ctx context.Context, response *http.Response) ([]byte, error) {
	if response.Body == http.NoBody {
		return nil, nil
	}
	source, maxBytes := io.Reader(response.Body), b.erp.settings.MaxReplyBytes
	nextCapacity := initialBufferBytes
	switch {
	case strings.EqualFold(response.Header.Get("Content-Encoding"), "gzip"): // net/http decompresses only if it set Accept-Encoding itself
		decompressed, err := gzip.NewReader(source)
		if err != nil {
			return nil, err
		}
		source = decompressed
	case response.ContentLength > int64(maxBytes):
		return nil, errReplyTooLarge
	case response.ContentLength > 0:
		nextCapacity = int(response.ContentLength) + 1 // the extra byte is for the read that returns io.EOF
	}
	var body []byte
	for {
		if len(body) == cap(body) {
			capacity := min(nextCapacity, maxBytes+1)
			if err := b.reserveForReading(ctx, int64(capacity)); err != nil {
				return nil, err
			}
			body = append(make([]byte, 0, capacity), body...)
			nextCapacity = 2 * capacity
		}
		count, err := source.Read(body[len(body):cap(body)])
		body = body[:len(body)+count]
		switch {
		case len(body) > maxBytes:
			return nil, errReplyTooLarge
		case errors.Is(err, io.EOF):
			return body, nil
		case err != nil:
			return nil, err
		}
	}
}

func (b *bodyReader) mustKeepReply() bool { return b.out.isWrite || b.out.isCommitted }

// reserveForReading makes room for a buffer of the given capacity. The ERP may close a connection that is not read,
// so a reply that must be kept takes its buffer regardless after max_wait. max_concurrent bounds such buffers.
func (b *bodyReader) reserveForReading(ctx context.Context, capacity int64) error {
	lease, size := b.out.memory, b.initialLeaseSize+capacity*memoryPerBodyByte
	if lease == nil || lease.TryResize(size) {
		return nil
	}
	err := b.waitUpToMaxWait(ctx, size)
	if err != nil && b.mustKeepReply() {
		lease.ForceResize(b.initialLeaseSize + capacity)
		return nil
	}
	return err
}

// reserveForDecoding makes room for all that is derived from body. A reply that must be kept waits without a timeout,
// which ends because the lease with the overdraft never waits for memory.
func (b *bodyReader) reserveForDecoding(ctx context.Context, body []byte) error {
	lease := b.out.memory
	if lease == nil {
		return nil
	}
	var treeBytes int64
	if text := trimBody(body); bytes.HasPrefix(text, []byte("{")) || bytes.HasPrefix(text, []byte("[")) {
		treeBytes = jsonvalue.EstimateTreeBytes(text)
	}
	if !b.mustKeepReply() && b.initialLeaseSize/memoryPerTreeByte+treeBytes > maxTreeFactor*lease.Budget().Limit() {
		return errTreeTooLarge
	}
	size := b.initialLeaseSize + int64(len(body))*memoryPerBodyByte + treeBytes*memoryPerTreeByte
	switch {
	case lease.TryResize(size):
		return nil
	case b.mustKeepReply():
		return b.waitForMemory(context.WithoutCancel(ctx), size)
	default:
		return b.waitUpToMaxWait(ctx, size)
	}
}

// waitUpToMaxWait waits for what remains of max_wait, and leaves half of the time to ctx's deadline for the read.
func (b *bodyReader) waitUpToMaxWait(ctx context.Context, size int64) error {
	timeout := b.erp.settings.MaxWait - b.waited
	if deadline, found := ctx.Deadline(); found {
		timeout = min(timeout, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if b.waitForMemory(ctx, size) != nil {
		return errNoReplyMemory
	}
	return nil
}

func (b *bodyReader) waitForMemory(ctx context.Context, size int64) (err error) {
	start := time.Now()
	b.erp.queue.addMemoryWaiters(1)
	b.timeout.suspendDuring(func() { err = b.out.memory.Resize(ctx, size) })
	b.erp.queue.addMemoryWaiters(-1)
	b.waited += time.Since(start)
	return err
}
