package pipeline

import (
	"fmt"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/ratelimit"
)

const (
	// exemptRequestBytes is the part of each request that takes no argument_bytes tokens. The call rate limits bound it.
	exemptRequestBytes = 2 << 10
	// maxUnvalidatedBytes bounds what the audit log keeps of arguments that never passed validation.
	maxUnvalidatedBytes = 16 << 10
)

// checkRateLimits is the first stage. An approved call took its tokens when it was requested.
func (p *Pipeline) checkRateLimits(rc RequestContext, req Request) error {
	if req.approval != nil {
		return nil
	}
	if err := p.CheckCallRate(rc); err != nil {
		return err
	}
	return p.takeArgumentBytes(rc, min(req.Size, maxUnvalidatedBytes)-exemptRequestBytes)
}

// checkToolPreconditions applies the rate limits that policy sets for the tool, and checks that the call could be audited.
func (p *Pipeline) checkToolPreconditions(access *toolAccess, req Request) error {
	if req.approval == nil && len(access.gate.Buckets) > 0 {
		if err := p.takeTokens(access.gate.Buckets...); err != nil {
			return err
		}
	}
	if err := p.Ledger.RecheckWritable(); err != nil {
		return p.MapStoreError(err)
	}
	return nil
}

// CheckCallRate takes one token from the connection's and the caller's buckets.
func (p *Pipeline) CheckCallRate(rc RequestContext) error {
	limits := &rc.Snapshot.Config.RateLimits
	return p.takeTokens(
		ratelimit.Bucket{Kind: "connection", Owner: rc.Caller.Connection, Rate: limits.Connection},
		ratelimit.Bucket{Kind: "caller", Owner: rc.Caller.ID, Rate: limits.Caller},
	)
}

// CheckListRate takes one token from the connection's bucket for lists, and counts a rejection.
func (p *Pipeline) CheckListRate(rc RequestContext) error {
	err := p.takeTokens(ratelimit.Bucket{Kind: "list", Owner: rc.Caller.Connection, Rate: rc.Snapshot.Config.RateLimits.List})
	if err != nil {
		p.Rejections.Add(rc.Caller, RateLimited)
	}
	return err
}

func (p *Pipeline) takeTokens(buckets ...ratelimit.Bucket) error {
	empty, wait := p.Limiter.Take(buckets...)
	if wait == 0 {
		return nil
	}
	message := fmt.Sprintf("Too many requests: the limit (%s) is %g a second, in bursts of up to %d.", empty.Kind, empty.PerSecond, empty.Burst)
	return &CallError{Reason: RateLimited, Message: message, RetryAfter: wait}
}

// checkValidatedBytes takes tokens for the bytes of args that checkRateLimits did not cover.
func (p *Pipeline) checkValidatedBytes(rc RequestContext, req Request, args map[string]any) error {
	if args == nil || req.Size <= maxUnvalidatedBytes || req.approval != nil {
		return nil
	}
	var byteCount int
	jsonvalue.WithEncodedBuffer(args, func(encoded []byte) { byteCount = len(encoded) })
	return p.takeArgumentBytes(rc, byteCount-maxUnvalidatedBytes)
}

// takeArgumentBytes bounds the caller-supplied text that reaches the ledger. A call over the limit is rejected and only
// counted, so every stored record is complete: padding cannot hide an argument from the audit log.
func (p *Pipeline) takeArgumentBytes(rc RequestContext, byteCount int) error {
	if byteCount <= 0 {
		return nil
	}
	rate := rc.Snapshot.Config.RateLimits.ArgumentBytes
	_, wait := p.Limiter.Take(ratelimit.Bucket{Kind: "argument_bytes", Owner: rc.Caller.ID, Rate: rate, Cost: byteCount})
	if wait == 0 {
		return nil
	}
	message := fmt.Sprintf("Too many large requests: the limit (argument_bytes) is %.0f bytes a second, in bursts of up to %d. Requests of up to %d bytes do not count.",
		rate.PerSecond, rate.Burst, exemptRequestBytes)
	return &CallError{Reason: RateLimited, Message: message, RetryAfter: wait}
}
