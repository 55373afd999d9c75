package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

// stateless is the first protocol revision without a handshake.
const stateless = "2026-07-28"

var errBusy = errors.New("refused as busy")

// client speaks HTTP/1.1 on one connection, to leave the cores to the server.
type client struct {
	*options
	conn    net.Conn
	reader  *bufio.Reader
	bearer  string
	work    string
	session string
	body    bytes.Buffer
}

func connect(o *options, bearer string) (*client, error) {
	c := &client{options: o, bearer: bearer, work: o.work}
	if o.protocol >= stateless {
		return c, nil
	}
	hello := `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"` + o.protocol +
		`","capabilities":{},"clientInfo":{"name":"mcpload","version":"1"}}}`
	if err := c.post("", hello); err != nil {
		return nil, err
	}
	return c, c.post("", `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
}

func (c *client) call() error {
	id := c.sequence.Add(1)
	value := fmt.Sprintf("%d-%d", c.runStarted, id)
	method, tool, expected, params := "tools/call", "", "seen-"+value, []string{}
	switch c.work {
	case "read":
		tool = "getInvoice"
		params = append(params, `"name":"getInvoice","arguments":{"id":"`+value+`"}`)
	case "write":
		tool = "createInvoice"
		params = append(params, `"name":"createInvoice","arguments":{"customer":"`+value+`","amount":125.5}`)
	case "call":
		tool = c.tool
		params = append(params, `"name":"`+tool+`","arguments":`+strings.ReplaceAll(c.arguments, "$id", value))
	case "list":
		method, expected = "tools/list", c.expect
	default:
		return fmt.Errorf("unknown -work %q", c.work)
	}
	headers := ""
	if c.protocol >= stateless {
		headers = "Mcp-Method: " + method + "\r\n"
		if tool != "" {
			headers += "Mcp-Name: " + tool + "\r\n"
		}
		params = append(params, `"_meta":{"io.modelcontextprotocol/protocolVersion":"`+c.protocol+
			`","io.modelcontextprotocol/clientInfo":{"name":"mcpload","version":"1"},"io.modelcontextprotocol/clientCapabilities":{}}`)
	}
	found := false
	for page := params; page != nil; {
		request := fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":{%s}}`, id, method, strings.Join(page, ","))
		err := c.post(headers, request)
		if c.notesBusy && bytes.Contains(c.body.Bytes(), []byte(`"reason":"busy"`)) {
			return errBusy
		}
		if err != nil || c.flood {
			return err
		}
		reply := c.body.Bytes()
		found, page = found || bytes.Contains(reply, []byte(expected)) && !bytes.Contains(reply, []byte(`"isError":true`)), nil
		if tool != "" {
			break
		}
		if _, rest, more := bytes.Cut(reply, []byte(`"nextCursor":"`)); more {
			cursor, _, _ := bytes.Cut(rest, []byte(`"`))
			page = append([]string{`"cursor":"` + string(cursor) + `"`}, params...)
		}
	}
	if !found {
		return fmt.Errorf("want a result containing %q, got %.400s", expected, c.body.Bytes())
	}
	return nil
}

func (c *client) post(headers, body string) error {
	c.body.Reset()
	if c.conn == nil {
		conn, err := net.Dial("tcp", c.target.Host)
		if err != nil {
			return err
		}
		c.conn, c.reader = conn, bufio.NewReader(conn)
	}
	if c.bearer != "" {
		headers += "Authorization: Bearer " + c.bearer + "\r\n"
	}
	if c.session != "" {
		headers += "Mcp-Session-Id: " + c.session + "\r\n"
	}
	// The padding is shared, so that many clients need no copy each.
	const meta = `"_meta":{`
	padding, split := c.padding, len(body)
	if len(padding) > 0 {
		split = strings.Index(body, meta) + len(meta)
	}
	_ = c.conn.SetDeadline(time.Now().Add(time.Minute))
	if _, err := fmt.Fprintf(c.conn, "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\n"+
		"Accept: application/json, text/event-stream\r\nMCP-Protocol-Version: %s\r\n%sContent-Length: %d\r\n\r\n%s",
		c.target.RequestURI(), c.target.Host, c.protocol, headers, len(body)+len(padding), body[:split]); err != nil {
		return err
	}
	if len(padding) > 0 {
		if _, err := (&net.Buffers{padding, []byte(body[split:])}).WriteTo(c.conn); err != nil {
			return err
		}
	}
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err := io.Copy(&c.body, response.Body); err != nil {
		return err
	}
	if response.Close {
		_ = c.conn.Close() // the next request dials again
		c.conn = nil
	}
	if response.StatusCode >= http.StatusMultipleChoices && !c.flood {
		return fmt.Errorf("%s: %.400s", response.Status, c.body.Bytes())
	}
	if session := response.Header.Get("Mcp-Session-Id"); session != "" {
		c.session = session
	}
	return nil
}
