// Command mcpload measures an MCP server that fronts a REST backend.
//
//	mcpload backend [-listen ADDR] [-delay D]
//	mcpload run -url URL [-pid PID] [-work read|write|list] [flags]
//	mcpload press -url URL -for DURATION [flags]
//
// Every reply is checked, so a server that refuses or caches cannot look fast:
// each call names a fresh value, which only the backend echoes.
package main

import (
	"log"
	"os"
)

func main() {
	log.SetFlags(0)
	commands := map[string]func([]string) error{"backend": serveBackend, "run": run, "press": generateLoad}
	if len(os.Args) < 2 || commands[os.Args[1]] == nil {
		log.Fatal("usage: mcpload backend|run|press [-h]")
	}
	if err := commands[os.Args[1]](os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}
