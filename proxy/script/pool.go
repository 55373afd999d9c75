package script

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"
)

const (
	maxRunning   = 6
	maxPerCaller = 2
	maxWait      = 2 * time.Second
	startTimeout = 10 * time.Second
	idleTimeout  = 5 * time.Minute
)

// Why a script was not started.
var (
	ErrBusy       = fmt.Errorf("%d scripts are running already, which is the most at once", maxRunning)
	ErrCallerBusy = fmt.Errorf("%d of your scripts are running already, which is the most at once", maxPerCaller)
)

// Pool starts workers as they are needed, and keeps them for a while. Its zero value is ready.
// The program must call WorkIfAsked as it starts.
type Pool struct {
	mutex        sync.Mutex
	callers      []string      // one for each script that runs
	slotReleased chan struct{} // closed when one ends
	idle         []*worker
}

// Run runs the body of an async function, and cuts its result to room bytes. After an error, none of it has run.
func (p *Pool) Run(ctx context.Context, caller, code string, maxBytes int, host Host) (Outcome, error) {
	if err := p.acquireSlot(caller); err != nil {
		return Outcome{}, err
	}
	defer p.releaseSlot(caller)
	w, err := p.acquireWorker(message{Kind: kindRun, Text: code, MaxResultBytes: maxBytes})
	if err != nil {
		return Outcome{}, fmt.Errorf("starting a worker: %w", err)
	}
	reusable := false
	defer func() { p.releaseWorker(w, reusable) }()
	outcome, reusable := w.serveRequests(ctx, host)
	return outcome, nil
}

// acquireSlot waits a little for a place, since hosts send several calls at once.
func (p *Pool) acquireSlot(caller string) error {
	for deadline := time.After(maxWait); ; {
		slotReleased, err := p.tryAcquireSlot(caller)
		if err == nil {
			return nil
		}
		select {
		case <-slotReleased:
		case <-deadline:
			return err
		}
	}
}

func (p *Pool) tryAcquireSlot(caller string) (slotReleased <-chan struct{}, _ error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.slotReleased == nil {
		p.slotReleased = make(chan struct{})
	}
	if callerEntries := slices.DeleteFunc(slices.Clone(p.callers), func(other string) bool { return other != caller }); len(callerEntries) == maxPerCaller {
		return p.slotReleased, ErrCallerBusy
	}
	if len(p.callers) == maxRunning {
		return p.slotReleased, ErrBusy
	}
	p.callers = append(p.callers, caller)
	return nil, nil
}

func (p *Pool) releaseSlot(caller string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	index := slices.Index(p.callers, caller)
	p.callers = slices.Delete(p.callers, index, index+1)
	close(p.slotReleased)
	p.slotReleased = make(chan struct{})
}

// acquireWorker returns a worker that has been handed the script. An idle one may have died meanwhile.
func (p *Pool) acquireWorker(run message) (*worker, error) {
	for w := p.popIdleWorker(); w != nil; w = p.popIdleWorker() {
		if w.startScript(run) == nil {
			return w, nil
		}
	}
	w, err := startWorker()
	if err != nil {
		return nil, err
	}
	return w, w.startScript(run)
}

func (p *Pool) popIdleWorker() (w *worker) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		w, p.idle = p.idle[last], p.idle[:last]
	}
	return w
}

func (p *Pool) releaseWorker(w *worker, reusable bool) {
	if !reusable {
		w.stop()
		return
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	w.lastUsedAt, p.idle = time.Now(), append(p.idle, w)
}

// StopExpiredWorkers gives back the memory of workers that have long been idle.
func (p *Pool) StopExpiredWorkers() { p.stopIdleWorkers(idleTimeout) }

// Close stops the idle workers. One that still runs a script ends by itself.
func (p *Pool) Close() { p.stopIdleWorkers(0) }

func (p *Pool) stopIdleWorkers(minIdleTime time.Duration) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for len(p.idle) > 0 && time.Since(p.idle[0].lastUsedAt) >= minIdleTime {
		p.idle[0].stop()
		p.idle = p.idle[1:]
	}
}

// worker is the server's end of a child process.
type worker struct {
	process    *exec.Cmd
	encoder    *gob.Encoder
	decoder    *gob.Decoder
	lastUsedAt time.Time
}

func startWorker() (*worker, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	process := exec.Command(program, workerArgument)
	process.Env = []string{"GOMAXPROCS=1"} // and none of the server's secrets
	input, errInput := process.StdinPipe()
	output, errOutput := process.StdoutPipe()
	if err := errors.Join(errInput, errOutput); err != nil {
		return nil, err
	}
	return &worker{process: process, encoder: gob.NewEncoder(input), decoder: gob.NewDecoder(output)}, process.Start()
}

// startScript waits for the worker's word that it has an engine, and hands it the script. It stops a worker that fails in either.
func (w *worker) startScript(run message) error {
	defer time.AfterFunc(startTimeout, w.kill).Stop()
	err := w.decoder.Decode(&message{})
	if err == nil {
		err = w.encoder.Encode(run)
	}
	if err != nil {
		w.stop()
	}
	return err
}

// exchangeMessage sends the answer to its last request, if it has made one, and kills a worker that does not go on in time.
func (w *worker) exchangeMessage(ctx context.Context, response *message, timeout time.Duration) (received message, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(ctx, w.kill)()
	if response != nil {
		err = w.encoder.Encode(response)
	}
	if err == nil {
		err = w.decoder.Decode(&received)
	}
	return received, err
}

func (w *worker) kill() { _ = w.process.Process.Kill() } // it may have ended

func (w *worker) stop() {
	w.kill()
	_ = w.process.Wait() // it reports the kill
}
