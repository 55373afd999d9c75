package config

import (
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/internal/source"
)

// servingOnlyKeys are the keys that no other command reads, so that none needs their variables and files.
var servingOnlyKeys = []string{"tls", "metrics", "traces", "capacity", "stop_delay"}

var defaultServing = Serving{Capacity: Capacity{Requests: 1024, MemoryMB: 32, ResponseMemoryMB: 64}, Traces: Traces{Sample: 1}}

// Serving holds the process-level server settings. Only the certificate and StopDelay follow a reload.
type Serving struct {
	TLS       TLS           `yaml:"tls"`
	Metrics   Metrics       `yaml:"metrics"`
	Traces    Traces        `yaml:"traces"`
	Capacity  Capacity      `yaml:"capacity"`
	StopDelay time.Duration `yaml:"stop_delay"` // between turning /readyz off and closing the listener
}

// TLS names the certificate that the proxy serves.
type TLS struct {
	CertFile string `yaml:"cert_file"`
	KeyFile  string `yaml:"key_file"`
}

// Metrics are off without an address.
type Metrics struct {
	Listen string `yaml:"listen"`
}

// Traces are off without an address.
type Traces struct {
	URL     string            `yaml:"url"`
	Headers map[string]string `yaml:"headers"`
	Sample  float64           `yaml:"sample"` // the share of the calls that come without a traceparent
}

// Capacity limits the server's concurrent load.
type Capacity struct {
	Requests         int `yaml:"requests"`
	MemoryMB         int `yaml:"memory_mb"`
	ResponseMemoryMB int `yaml:"response_memory_mb"`
}

func (c *Config) checkServing() {
	if node := c.Place.Key("tls"); node.IsPresent() {
		node.RequireKey("cert_file", "the proxy's certificate, with its chain, in PEM")
		if !strings.HasPrefix(c.PublicURL, "https:") {
			node.Errorf("tls needs a public_url that starts with https://, with a host that the certificate names")
		}
		c.TLS.CertFile, c.TLS.KeyFile = c.ResolvePath(c.TLS.CertFile), c.ResolvePath(c.TLS.KeyFile)
	}
	if node := c.Place.Key("metrics"); node.IsPresent() {
		if !isListenAddress(c.Metrics.Listen) || c.Metrics.Listen == c.Listen && !strings.HasSuffix(c.Listen, ":0") {
			node.Key("listen").Errorf("metrics need a host and a port of their own, such as listen: 127.0.0.1:9464")
		}
	}
	if node := c.Place.Key("traces"); node.IsPresent() {
		node.RequireKey("url", "a collector's address for OTLP over HTTP, such as http://127.0.0.1:4318")
		checkURL(node.Key("url"), c.Traces.URL)
		if c.Traces.Sample > 1 {
			node.Key("sample").Errorf("sample is a share of 1 at most, such as 0.05 for one call in twenty")
		}
	}
}

func dropServing(root source.Node) {
	for _, key := range servingOnlyKeys {
		root.Key(key).Drop()
	}
}

func isListenAddress(address string) bool {
	_, port, err := net.SplitHostPort(address)
	_, errPort := strconv.ParseUint(port, 10, 16)
	return err == nil && errPort == nil
}
