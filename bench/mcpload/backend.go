package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

func serveBackend(args []string) error {
	flags := flag.NewFlagSet("backend", flag.ExitOnError)
	listen := flags.String("listen", "127.0.0.1:18300", "address to serve on")
	delay := flags.Duration("delay", 0, "time that each reply takes")
	_ = flags.Parse(args)

	const line = `{"product":"BRK-2040","description":"Steel bracket, 20 x 40 mm","quantity":4,"price":"31.25","tax":"21.00"}`
	var created atomic.Int64
	reply := func(w http.ResponseWriter, status int, format string, values ...any) {
		time.Sleep(*delay)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprintf(w, format, values...)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /invoices/{id}", func(w http.ResponseWriter, r *http.Request) {
		lines := line + "," + line + "," + line + "," + line
		if count, _ := strconv.Atoi(strings.TrimPrefix(r.URL.RawQuery, "lines=")); count > 0 {
			lines = strings.Repeat(","+line, count)[1:]
		}
		reply(w, http.StatusOK, `{"id":%q,"echo":"seen-%[1]s","customer":"C-1001","state":"posted","currency":"EUR","total":"605.00","iban":"XX00EXAMPLE0000000001","lines":[%s]}`, r.PathValue("id"), lines)
	})
	mux.HandleFunc("POST /invoices", func(w http.ResponseWriter, r *http.Request) {
		var draft struct{ Customer string }
		if err := json.NewDecoder(r.Body).Decode(&draft); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		reply(w, http.StatusCreated, `{"id":"%d","echo":"seen-%s","state":"draft"}`, created.Add(1), draft.Customer)
	})
	return http.ListenAndServe(*listen, mux)
}
