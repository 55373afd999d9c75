package ledger

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// A server increments a counter in its row of servers. Every other process observes that counter on its own monotonic
// clock, and sets expired once it has not changed for heartbeatTimeout. No step of a wall clock affects either.
const (
	heartbeatInterval = time.Second
	// heartbeatLease is how long after the start of a confirmed heartbeat a server may send writes. It is less than heartbeatTimeout.
	heartbeatLease   = 3 * time.Second
	heartbeatTimeout = 5 * time.Second
	// maxObservationGap restarts an observation that was interrupted, so that a database outage expires no server.
	maxObservationGap = 2500 * time.Millisecond
	statePollInterval = 20 * time.Millisecond
)

var (
	errLeaseExpired     = errors.New("this replica was declared dead after it admitted the call")
	errLeaseUnconfirmed = errors.New("this replica cannot confirm its heartbeat in the database")
)

type heartbeat struct {
	mutex      sync.Mutex // serializes heartbeats, and guards the next three fields
	count      int64
	wasExpired bool // and the next epoch has not begun
	observedAt time.Time

	lease atomic.Pointer[serverLease]
	peers atomic.Pointer[map[string]peerState] // by server id; never modified once stored
}

type serverLease struct {
	epoch     int64     // increases each time that the server rejoins after it was declared dead
	renewedAt time.Time // when the last confirmed heartbeat began
}

type peerState struct {
	heartbeats int64
	since      time.Time // when this process first saw that value
	advanced   bool      // it saw another value before
}

// sendHeartbeat reads the database's clock, observes the other servers and, for a server, renews its lease.
func (p *postgres) sendHeartbeat(ctx context.Context) error {
	p.heartbeat.mutex.Lock()
	defer p.heartbeat.mutex.Unlock()
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	if err := p.renewLease(ctx); err != nil {
		return err
	}
	return p.observePeers(ctx)
}

func (p *postgres) renewLease(ctx context.Context) error {
	server, h := p.server.Load(), &p.heartbeat
	if server == nil {
		return nil
	}
	h.count++
	lease := serverLease{epoch: p.currentEpoch(), renewedAt: time.Now()}
	q := &query{session: p.newPipeline(ctx, p.heartbeatPool)}
	renewed := q.row(`UPDATE servers SET heartbeats = ?, seen_at = now() WHERE id = ? AND NOT expired RETURNING 1`, args(h.count, *server), new(int))
	if q.err == nil && !renewed {
		h.wasExpired = true
		q.row(`INSERT INTO servers (id, seen_at, heartbeats) VALUES (?, now(), ?)
			ON CONFLICT (id) DO UPDATE SET seen_at = now(), heartbeats = excluded.heartbeats, expired = FALSE RETURNING 1`, args(*server, h.count), new(int))
	}
	if err := q.end(q.err); err != nil {
		return err
	}
	if h.wasExpired {
		lease.epoch++
		h.wasExpired = false
	}
	h.lease.Store(&lease)
	return nil
}

func (p *postgres) observePeers(ctx context.Context) error {
	h := &p.heartbeat
	var now, heartbeats int64
	var id string
	counters := map[string]int64{}
	q := &query{session: p.newPipeline(ctx, p.heartbeatPool)}
	for range q.rows(`SELECT `+clockMicros+`, coalesce(id, ''), coalesce(heartbeats, 0) FROM (SELECT 1) one LEFT JOIN servers ON NOT expired`, nil, &now, &id, &heartbeats) {
		counters[id] = heartbeats
	}
	if err := q.end(q.err); err != nil {
		return err
	}
	p.setClock(now)
	delete(counters, "")

	observedAt := time.Now()
	var previous map[string]peerState
	if observedAt.Sub(h.observedAt) <= maxObservationGap {
		previous = *h.peers.Load()
	}
	peers := make(map[string]peerState, len(counters))
	for id, heartbeats := range counters {
		peer, existing := previous[id]
		if !existing || peer.heartbeats != heartbeats {
			peer = peerState{heartbeats: heartbeats, since: observedAt, advanced: existing}
		}
		peers[id] = peer
		if observedAt.Sub(peer.since) > heartbeatTimeout {
			p.expirePeer(ctx, id, heartbeats)
		}
	}
	h.observedAt = observedAt
	h.peers.Store(&peers)
	return nil
}

// expirePeer declares server dead, unless its counter has moved on from heartbeats.
func (p *postgres) expirePeer(ctx context.Context, server string, heartbeats int64) {
	q := &query{session: p.newPipeline(ctx, p.heartbeatPool)}
	q.row(`UPDATE servers SET expired = TRUE WHERE id = ? AND heartbeats = ? RETURNING 1`, args(server, heartbeats), new(int))
	_ = q.end(q.err) // the next heartbeat retries
}

// hasRecentHeartbeat reports whether this process has just seen the counter of server advance.
func (p *postgres) hasRecentHeartbeat(server string) bool {
	peer := (*p.heartbeat.peers.Load())[server]
	return peer.advanced && time.Since(peer.since) <= maxObservationGap
}

func (p *postgres) currentEpoch() int64 {
	if lease := p.heartbeat.lease.Load(); lease != nil {
		return lease.epoch
	}
	return 0
}

// checkLease makes no request while the last heartbeat is recent. Otherwise it waits up to databaseTimeout for the next.
func (p *postgres) checkLease(epoch int64) error {
	for attempts := databaseTimeout / statePollInterval; attempts > 0; attempts-- {
		lease := p.heartbeat.lease.Load()
		if lease == nil || lease.epoch != epoch {
			return errLeaseExpired
		}
		if isWithin(heartbeatLease, lease.renewedAt) {
			return nil
		}
		time.Sleep(statePollInterval)
	}
	return errLeaseUnconfirmed
}
