package jobs

import (
	"cmp"
	"context"
	"time"
)

// newRejectionJob commits the counts of rejected requests to the audit log.
func (r *Runner) newRejectionJob() Job {
	commitCounts := func(flushAll bool) (err error) {
		for _, record := range r.pipeline.Rejections.TakeRecords(time.Now(), flushAll) {
			err = cmp.Or(r.pipeline.Ledger.Record(record), err)
		}
		return err
	}
	return Job{
		Name: "record rejection counts", Interval: 500 * time.Millisecond,
		Run:        func(context.Context) error { return commitCounts(false) },
		OnShutdown: func(context.Context) error { return commitCounts(true) },
	}
}
