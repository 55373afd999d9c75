package transport

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/fairshare"
	"github.com/countersign-mcp/countersign/internal/membudget"
)

// The memory that a request will hold is estimated from its bytes, which a call copies several times, and from its
// JSON elements, each of which becomes a Go value of up to fifty times its size.
const (
	memoryPerByte      = 8
	memoryPerValue     = 96
	memoryPerContainer = 512

	// A small request takes only a request slot, so that large ones cannot block ordinary calls.
	smallRequestMemory = 64 << 10
	smallRequestBytes  = smallRequestMemory / memoryPerByte
)

var errOverCapacity = errors.New("the server is at its capacity")

// Capacity bounds the requests, connections and memory that a server has in use at once.
type Capacity struct {
	Requests, RequestMemory *fairshare.Pool
	ResponseMemory          *membudget.Budget
	Connections             atomic.Int64
}

// NewCapacity gives each pool a reserve, which serves other callers once one has used up the limit.
func NewCapacity(limits config.Capacity) *Capacity {
	requestCount, requestBytes := int64(limits.Requests), int64(limits.MemoryMB)<<20
	return &Capacity{
		Requests:       fairshare.NewPool(requestCount, max(requestCount/4, 1)),
		RequestMemory:  fairshare.NewPool(requestBytes, requestBytes),
		ResponseMemory: membudget.New(int64(limits.ResponseMemoryMB) << 20),
	}
}

// IsOverloaded reports whether more than half of the request slots are in use.
func (c *Capacity) IsOverloaded() bool { return 2*c.Requests.Used() > c.Requests.Limit() }

// reservation is the capacity that one MCP request holds until its reply has been written.
type reservation struct {
	slot, requestMemory fairshare.Lease
	hasSlot             bool

	// go-sdk runs the call in another goroutine.
	mutex          sync.Mutex
	responseMemory []*membudget.Lease
	released       bool
}

// reserve takes a request slot for caller, if one is free. The reservation must be released either way.
func (c *Capacity) reserve(caller string) *reservation {
	r := &reservation{slot: c.Requests.NewLease(caller), requestMemory: c.RequestMemory.NewLease(caller)}
	r.hasSlot = r.slot.TryResize(1)
	return r
}

// readBody reads a request body. Without a slot or memory it returns errOverCapacity, and the body if that is small.
// A large one is discarded, since a client that is cut off in mid-request receives no reply.
func (r *reservation) readBody(source io.Reader) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(source, smallRequestBytes))
	if err != nil {
		return nil, err
	}
	isSmall := len(body) < smallRequestBytes
	if !r.hasSlot {
		err = errOverCapacity
	} else if !isSmall {
		body, err = r.readRemainder(body, source)
	}
	if err == nil {
		err = r.reserveMemory(estimateMemoryBytes(body))
	}
	if isSmall || !errors.Is(err, errOverCapacity) {
		return body, err
	}
	r.requestMemory.Release()
	if _, err := io.Copy(io.Discard, source); err != nil {
		return nil, err
	}
	return nil, errOverCapacity
}

// readRemainder appends source to body. It charges the buffer as bytes arrive, never the declared Content-Length.
func (r *reservation) readRemainder(body []byte, source io.Reader) ([]byte, error) {
	for {
		if len(body) == cap(body) {
			size := min(2*len(body), maxRequestBytes+1)
			if !r.requestMemory.TryResize(int64(size)) {
				return nil, errOverCapacity
			}
			body = append(make([]byte, 0, size), body...)
		}
		count, err := source.Read(body[len(body):cap(body)])
		body = body[:len(body)+count]
		if errors.Is(err, io.EOF) {
			return body, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

func (r *reservation) reserveMemory(memoryBytes int64) error {
	if memoryBytes <= smallRequestMemory {
		memoryBytes = 0
	}
	if !r.requestMemory.TryResize(memoryBytes) {
		return errOverCapacity
	}
	return nil
}

func estimateMemoryBytes(body []byte) int64 {
	count := func(char byte) int { return bytes.Count(body, []byte{char}) }
	return int64(len(body)*memoryPerByte + count(',')*memoryPerValue + (count('{')+count('['))*memoryPerContainer)
}

// retainResponseMemory shrinks a finished call's lease to its encoded result, and releases it with the reservation.
func (r *reservation) retainResponseMemory(lease *membudget.Lease, resultBytes int) {
	if lease.Size() <= smallRequestMemory {
		lease.Release()
		return
	}
	lease.ForceResize(min(lease.Size(), int64(resultBytes)*memoryPerByte))
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.released {
		lease.Release()
		return
	}
	r.responseMemory = append(r.responseMemory, lease)
}

func (r *reservation) release() {
	r.requestMemory.Release()
	r.slot.Release()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.released = true
	for _, lease := range r.responseMemory {
		lease.Release()
	}
}
