package ledger

import (
	"context"
	"fmt"
	"time"
)

// databaseTimeout is how long the database may take over a connection or a heartbeat before it counts as unavailable.
const databaseTimeout = 5 * time.Second

// connectionHealth lasts while the database answers. Its end stops the statements under way, and refuses new ones at once.
type connectionHealth struct {
	ctx  context.Context
	lose context.CancelCauseFunc
}

func newConnectionHealth() *connectionHealth {
	ctx, lose := context.WithCancelCause(context.Background())
	return &connectionHealth{ctx, lose}
}

func (p *postgres) check() error { return context.Cause(p.health.Load().ctx) }

func (p *postgres) monitorHealth(ctx context.Context) {
	for pause := heartbeatInterval; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		// Not cut short by Close, since a beat that lands late would undo leave.
		err := p.sendHeartbeat(context.WithoutCancel(ctx))
		pause = heartbeatInterval
		if err != nil {
			pause = heartbeatInterval / 5
			p.health.Load().lose(fmt.Errorf("PostgreSQL is away: %w", err))
		} else if p.check() != nil {
			p.readers.Reset()
			p.writer.Reset()
			p.health.Store(newConnectionHealth())
		}
	}
}

func (p *postgres) registerReplica(server string) error {
	// data_dir may be read-only. The heartbeat is then the only evidence that this process exists.
	_ = p.locks.acquire(server)
	p.server.Store(&server)
	ctx := p.health.Load().ctx
	q := &query{session: p.newPipeline(ctx, p.heartbeatPool)}
	q.row(`DELETE FROM servers WHERE expired AND now() - seen_at > '30 days' RETURNING 1`, nil, new(int))
	if err := q.end(q.err); err != nil {
		return err
	}
	return p.sendHeartbeat(ctx)
}

// leave lets the others take over at once. If it fails, they do so after heartbeatTimeout.
func (p *postgres) leave() {
	server := p.server.Load()
	if server == nil {
		return
	}
	ctx, cancel := context.WithTimeout(p.health.Load().ctx, databaseTimeout)
	defer cancel()
	q := &query{session: p.newPipeline(ctx, p.heartbeatPool)}
	q.row(`DELETE FROM servers WHERE id = ? RETURNING 1`, args(*server), new(int))
	_ = q.end(q.err)
	_ = p.locks.release() // the lock ends with the process
}

// isReplicaAlive returns at once on a server. A command may be the only observer, so it waits until server sends a heartbeat or expires.
func (p *postgres) isReplicaAlive(server string) bool {
	deadline := time.Now().Add(3 * heartbeatTimeout)
	for {
		q := &query{session: p.read()}
		found := q.row(`SELECT 1 FROM servers WHERE id = ? AND NOT expired`, args(server), new(int))
		if q.end(q.err) != nil {
			return true
		}
		if !found || p.server.Load() != nil || p.hasRecentHeartbeat(server) || time.Now().After(deadline) {
			return found
		}
		time.Sleep(heartbeatInterval / 5)
	}
}

func (p *postgres) mayBeRunning(server string) bool {
	return p.locks.isHeld(server) || p.isReplicaAlive(server)
}

// getServingStatus goes by the policies that servers have put in force. It only selects a notice for a command, so it can use seen_at.
func (p *postgres) getServingStatus() (ever, now bool) {
	q := &query{session: p.read()}
	q.row(`SELECT EXISTS (SELECT 1 FROM revisions), EXISTS (SELECT 1 FROM servers WHERE NOT expired AND now() - seen_at BETWEEN '-5s' AND '5s')`, nil, &ever, &now)
	_ = q.end(q.err) // the work that follows reports it
	return ever, now
}
