package testservers

import (
	"net"
	"net/textproto"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

// Message is one email as the SMTP server got it.
type Message struct {
	To   []string
	Text string
}

// Mailbox is an SMTP server on loopback that keeps what it gets, and passes nothing on.
type Mailbox struct {
	Address  string // host and port
	listener net.Listener

	mu       sync.Mutex
	messages []Message
}

// StartMailbox runs a Mailbox until the test ends.
func StartMailbox(t testing.TB) *Mailbox {
	t.Helper()
	m := &Mailbox{Address: "127.0.0.1:0"}
	m.listen(t)
	t.Cleanup(func() { m.listener.Close() })
	return m
}

// Messages returns all that has arrived.
func (m *Mailbox) Messages() []Message {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.messages)
}

// WhileDown refuses connections for as long as f runs.
func (m *Mailbox) WhileDown(t testing.TB, f func()) {
	t.Helper()
	testenv.RequireNoError(t, m.listener.Close())
	defer m.listen(t)
	f()
}

func (m *Mailbox) listen(t testing.TB) {
	t.Helper()
	listener, err := net.Listen("tcp", m.Address)
	testenv.RequireNoError(t, err)
	m.listener, m.Address = listener, listener.Addr().String()
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go m.receive(textproto.NewConn(conn))
		}
	}()
}

func (m *Mailbox) receive(conn *textproto.Conn) {
	defer conn.Close()
	var to []string
	for reply := "220 ready"; conn.PrintfLine("%s", reply) == nil; {
		line, err := conn.ReadLine()
		if err != nil {
			return
		}
		reply = "250 ok"
		switch verb, rest, _ := strings.Cut(line, " "); strings.ToUpper(verb) {
		case "RCPT":
			_, address, _ := strings.Cut(rest, ":")
			to = append(to, strings.Trim(address, "<>"))
		case "DATA":
			if conn.PrintfLine("354 go on") != nil {
				return
			}
			text, err := conn.ReadDotBytes()
			if err != nil {
				return
			}
			m.mu.Lock()
			m.messages = append(m.messages, Message{To: to, Text: string(text)})
			m.mu.Unlock()
			to = nil
		case "QUIT":
			reply = "221 bye"
		}
	}
}
