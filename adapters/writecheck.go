package adapters

import "time"

// runWriteCheck returns a failure if out is a write request that Call.CheckWrite rejects.
func (outgoingRequest request) runWriteCheck() *Failure {
	if !outgoingRequest.isWrite || outgoingRequest.checkWrite == nil {
		return nil
	}
	err := outgoingRequest.checkWrite()
	if err == nil {
		return nil
	}
	return &Failure{
		Kind: Unavailable, Message: "The proxy was interrupted, so it did not send the next write of this call.",
		RetryAfter: time.Second, Cause: err, isThrottled: true,
	}
}
