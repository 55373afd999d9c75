package adapters

import "time"

// RequestTimeout is the longest that one request to the ERP stays in flight.
func (e *ERP) RequestTimeout() time.Duration { return e.settings.Timeout }
