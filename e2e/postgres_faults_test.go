package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/countersign-mcp/countersign/internal/testenv"
	"github.com/countersign-mcp/countersign/internal/testservers"
)

// newSharedDatabase is newDatabase with its server.
func newSharedDatabase(t *testing.T) (server *testservers.Postgres, database string) {
	database = newDatabase(t)
	server, _ = sharedPostgres()
	return server, database
}

func TestBehindPgBouncerCommitsAreSynchronousAndNoSessionStateLeaks(t *testing.T) {
	t.Parallel()
	for poolMode, poolSize := range map[string]int{"session": 40, "transaction": 2} {
		t.Run(poolMode, func(t *testing.T) {
			server, direct := newSharedDatabase(t)
			pooled := strings.Replace(direct, server.Address, server.StartPgBouncer(t, server.Address, poolMode, poolSize), 1)
			s := newERPFixture(t, setup{policy: paymentBudget, config: "database: " + pooled})
			testenv.RequireNoError(t, testservers.Exec(direct, `CREATE FUNCTION require_sync() RETURNS trigger LANGUAGE plpgsql AS
				$$ BEGIN ASSERT current_setting('synchronous_commit') = 'on'; RETURN NULL; END $$;
				CREATE CONSTRAINT TRIGGER require_sync AFTER INSERT ON records INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION require_sync()`))
			other := &agent{testServer: s.newReplica(), key: s.clerk.key}
			other.reconnect()
			agents := []*agent{s.clerk, other}
			outcomes := runConcurrently(8, func(i int) string {
				return agents[i%2].call("recordPayment", `{"invoice":"5","amount":"300.0%d"}`, i).outcome()
			})
			assertEqual(t, "outcomes", fmt.Sprint(outcomes), "map[budget_exceeded:5 done:3]")
			s.mustRunCommand("audit", "verify")
			s.stop()
			other.stop()

			// Open transactions pin different server connections.
			withoutSearchPath, _, _ := strings.Cut(pooled, "&search_path")
			for range 2 {
				conn, err := pgx.Connect(t.Context(), withoutSearchPath)
				testenv.RequireNoError(t, err)
				t.Cleanup(func() { _ = conn.PgConn().Conn().Close() })
				_, err = conn.Exec(t.Context(), `BEGIN; DO $$ BEGIN
					ASSERT NOT EXISTS (SELECT FROM pg_settings WHERE source = 'session' AND setting != boot_val AND name NOT IN ('application_name', 'client_encoding')), 'a setting leaked';
					ASSERT NOT EXISTS (SELECT FROM pg_prepared_statements), 'a prepared statement leaked';
					ASSERT NOT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()), 'a lock leaked';
				END $$`)
				testenv.RequireNoError(t, err)
			}
		})
	}
}

// tcpForwarder stands for a database's DNS name or virtual IP address.
type tcpForwarder struct {
	address string

	mutex       sync.Mutex
	target      string
	connections []net.Conn
}

func newTCPForwarder(t *testing.T, target string) *tcpForwarder {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.RequireNoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	f := &tcpForwarder{address: listener.Addr().String(), target: target}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go f.forwardConnection(client)
		}
	}()
	return f
}

func (f *tcpForwarder) forwardConnection(client net.Conn) {
	defer client.Close()
	f.mutex.Lock()
	server, err := net.Dial("tcp", f.target)
	f.connections = append(f.connections, client)
	f.mutex.Unlock()
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}

// setTarget affects only new connections.
func (f *tcpForwarder) setTarget(target string) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.target = target
}

func (f *tcpForwarder) closeConnections() {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for _, connection := range f.connections {
		_ = connection.Close()
	}
}

func TestReplicaRecoversFromContactWithAStandby(t *testing.T) {
	t.Parallel()
	for _, route := range []string{"direct", "PgBouncer"} {
		t.Run(route, func(t *testing.T) {
			primary, database := newSharedDatabase(t)
			forwarder := newTCPForwarder(t, primary.Address)
			address := forwarder.address
			if route == "PgBouncer" {
				address = primary.StartPgBouncer(t, address, "transaction", 4)
			}
			s := newERPFixture(t, setup{config: "database: " + strings.Replace(database, primary.Address, address, 1)})
			forwarder.setTarget(primary.StartStandby(t).Address)
			forwarder.closeConnections()
			for end := time.Now().Add(3 * time.Second); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
				assertEqual(t, "status on the standby", s.clerk.status(), http.StatusServiceUnavailable)
			}
			forwarder.setTarget(primary.Address)
			waitUntil(t, "a write succeeds", func() bool {
				s.clerk.reconnect()
				result, err := s.clerk.tryCall("recordPayment", idempotentPayment)
				return err == nil && result.outcome() == "done"
			})
			assertEqual(t, "payments", s.readPayments(), 1)
		})
	}
}

func TestLivenessSurvivesStepsOfTheDatabaseClock(t *testing.T) {
	// The schema's own clock functions precede those of pg_catalog.
	database := newDatabase(t) + ",pg_catalog"
	testenv.RequireNoError(t, testservers.Exec(database, `CREATE TABLE clock_offset AS SELECT interval '0' AS value;
		CREATE FUNCTION now() RETURNS timestamptz LANGUAGE sql AS 'SELECT pg_catalog.now() + value FROM clock_offset';
		CREATE FUNCTION clock_timestamp() RETURNS timestamptz LANGUAGE sql AS 'SELECT pg_catalog.clock_timestamp() + value FROM clock_offset'`))
	setClockOffset := func(offset string) {
		testenv.RequireNoError(t, testservers.Exec(database, `UPDATE clock_offset SET value = '`+offset+`'`))
	}
	s := newERPFixture(t, setup{config: "database: " + database + "\n" + withMetrics, erp: "timeout: 5m,"})
	survivor := s.newReplica()
	arrived, _ := s.erp.holdRequest(t, "POST /payments")
	go func() { _, _ = s.clerk.send(callBody("recordPayment", idempotentPayment)) }()
	<-arrived

	setClockOffset("1 hour")
	time.Sleep(2 * time.Second) // heartbeats follow the step
	s.mustRunCommand("calls", "list")
	assertEqual(t, "interruptions after a forward step", len(s.readAuditRecords("settlement")), 0)

	s.kill()
	setClockOffset("0")
	survivor.awaitMetric("countersign_unknown_writes 1")
}
