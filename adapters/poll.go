package adapters

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/countersign-mcp/countersign/adapters/jq"
	"github.com/countersign-mcp/countersign/internal/source"
)

const maxPollDuration = 5 * time.Minute

// poll says how to follow a request that the ERP answers with 202.
type poll struct {
	Place    source.Node
	URL      *expression   `yaml:"url"`
	Until    *expression   `yaml:"until"`
	Every    time.Duration `yaml:"every"`
	Within   time.Duration `yaml:"within"`
	Outcomes []rule        `yaml:"outcomes"`

	statusStep step // a GET with the adapter's defaults
}

func (l *loader) loadPoll(p *poll, exprScope expressionScope) {
	if p == nil {
		return
	}
	p.URL = cmp.Or(p.URL, &expression{Place: p.Place, source: ".reply.headers.location"})
	p.Until = cmp.Or(p.Until, &expression{Place: p.Place, source: "true"})
	p.Every, p.Within = cmp.Or(p.Every, time.Second), cmp.Or(p.Within, 30*time.Second)
	if p.Within > maxPollDuration {
		p.Place.Key("within").Errorf("a call waits %s at most; let recover find a write that takes longer", maxPollDuration)
	} else if p.Every >= p.Within {
		p.Place.Errorf("every must be shorter than within, which is %s", p.Within)
	}
	l.compileExpression(p.URL, jq.Local, exprScope.withRoots("reply"))
	l.compileExpression(p.Until, jq.Local, exprScope.withRoots("reply"))
	l.loadShape(&shape{Outcomes: p.Outcomes}, exprScope)
	p.statusStep = step{Place: p.Place, Name: "poll", Effect: Read, method: http.MethodGet, template: "/"}
}

// pollUntilDone asks after an accepted request until its job has ended, and returns that reply. The ERP has the request,
// so whatever goes wrong here leaves its fate unknown.
func (r *Execution) pollUntilDone(ctx context.Context, s *step, scope map[string]any, from *url.URL, accepted reply) (reply, *Failure) {
	p := s.Poll
	outgoing, err := r.buildPoll(ctx, p, extendScope(scope, "reply", r.redactReply(accepted).toScope()), from)
	outgoing.isCommitted = s.isWrite()
	ctx, cancel := context.WithTimeout(ctx, p.Within)
	defer cancel()
	for last, remaining := accepted, p.Within; err == nil; {
		wait := max(p.Every, last.getRetryAfter())
		r.usage.requestCount++
		remaining -= wait
		if remaining < 0 || r.usage.requestCount > maxRequests || r.checkTotalReplySize() != nil || !r.erp.sleep(ctx, wait) {
			message := "The ERP accepted the request, and has not finished it in time."
			return reply{}, &Failure{Kind: Unknown, Message: message, Cause: fmt.Errorf("%s: the job was not seen to end", p.Place)}
		}
		var ended bool
		last = r.pollOnce(ctx, p, outgoing)
		if last.status/100 == 2 && last.status != http.StatusAccepted {
			ended, err = p.Until.evalCondition(ctx, extendScope(scope, "reply", r.redactReply(last).toScope()))
		} else {
			ended = last.isFinal()
		}
		if ended {
			last.isPolled = true
			return last, nil
		}
	}
	return reply{}, &Failure{Kind: Unknown, Message: "The ERP accepted the request, but the adapter could not follow it.", Cause: err}
}

func (r *Execution) buildPoll(ctx context.Context, p *poll, scope map[string]any, from *url.URL) (request, error) {
	value, errLink := p.URL.eval(ctx, scope)
	outgoing, err := r.buildRequest(ctx, &p.statusStep, scope)
	if err = errors.Join(errLink, err); err != nil {
		return outgoing, err
	}
	link, _ := value.(string)
	if link == "" {
		return outgoing, fmt.Errorf("%s: the reply names no address to poll", p.Place)
	}
	defaults := outgoing.url.Query()
	if outgoing.url, err = r.resolveLink(ctx, scope, from, link); err != nil {
		return outgoing, err
	}
	for name := range outgoing.url.Query() {
		delete(defaults, name)
	}
	addQuery(outgoing.url, queryEscapeReplacer.Replace(defaults.Encode()))
	return outgoing, nil
}

// pollOnce returns a reply without a status if there was none.
func (r *Execution) pollOnce(ctx context.Context, p *poll, outgoing request) reply {
	credentials, failure := r.getCredentials(ctx)
	if failure != nil {
		return reply{}
	}
	outgoing.header, outgoing.url = outgoing.header.Clone(), new(*outgoing.url)
	incoming, _ := r.sendRequest(ctx, &p.statusStep, outgoing, credentials)
	if incoming.status == http.StatusUnauthorized {
		r.session.invalidateCredentials(credentials)
	}
	return incoming
}

// isFinal reports a redirect or an error that asking again would not change.
func (r reply) isFinal() bool {
	switch r.status {
	case http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusTooManyRequests:
		return false
	default:
		return r.status >= 300 && !r.isOutage()
	}
}
