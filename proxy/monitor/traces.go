package monitor

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"

	"github.com/countersign-mcp/countersign/internal/config"
)

const (
	parentKey    = "traceparent"
	flushTimeout = 5 * time.Second
)

// Traces exports spans in the background. While the collector is away they queue up to a limit, and are then dropped.
type Traces struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
}

// NewTraces is nil if they are off. It makes no request.
func NewTraces(ctx context.Context, settings config.Traces, log *zap.Logger) (*Traces, error) {
	if settings.URL == "" {
		return nil, nil
	}
	address, _ := url.Parse(settings.URL) // the configuration has checked it
	if strings.Trim(address.Path, "/") == "" {
		address.Path = "/v1/traces"
	}
	exporter, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(address.String()), otlptracehttp.WithHeaders(settings.Headers))
	if err != nil {
		return nil, err
	}
	provider := sdk.NewTracerProvider(
		sdk.WithBatcher(loggingExporter{exporter, log}),
		sdk.WithSampler(sdk.ParentBased(sdk.TraceIDRatioBased(settings.Sample))),
		sdk.WithResource(resource.NewSchemaless(attribute.String("service.name", "countersign"))),
	)
	return &Traces{provider, provider.Tracer("countersign")}, nil
}

// loggingExporter keeps its errors from OpenTelemetry's global handler, which writes no JSON.
type loggingExporter struct {
	sdk.SpanExporter
	log *zap.Logger
}

func (e loggingExporter) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	if err := e.SpanExporter.ExportSpans(ctx, spans); err != nil {
		e.log.Warn("spans were not exported", zap.Int("spans", len(spans)), zap.Error(err))
	}
	return nil
}

// Close exports what is left. A collector that is away fails no stop.
func (t *Traces) Close(ctx context.Context) {
	if t != nil {
		ctx, cancel := context.WithTimeout(ctx, flushTimeout)
		defer cancel()
		_ = t.provider.Shutdown(ctx)
	}
}

// ExtractTraceContext joins the client's trace: that in _meta, or else that in the header.
// It leaves out tracestate and baggage, which would carry a caller's text to the ERP.
func (t *Traces) ExtractTraceContext(r *http.Request, meta map[string]any) *http.Request {
	if t == nil {
		return r
	}
	ctx := r.Context()
	inMeta, _ := meta[parentKey].(string)
	for _, parent := range []string{r.Header.Get(parentKey), inMeta} {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{parentKey: parent})
	}
	return r.WithContext(ctx)
}

// Span is one timed piece of work. The zero value does nothing.
type Span struct{ span trace.Span }

// StartCall begins a call's span, which is named at its end.
func (t *Traces) StartCall(ctx context.Context) (context.Context, Span) {
	if t == nil {
		return ctx, Span{}
	}
	ctx, span := t.tracer.Start(ctx, "tools/call", trace.WithSpanKind(trace.SpanKindServer))
	return ctx, Span{span}
}

// EndCall ends what StartCall began.
func (s Span) EndCall(call Call) {
	if s.span == nil || !s.span.IsRecording() {
		return
	}
	s.span.SetName(strings.TrimSpace("tools/call " + call.Tool))
	s.span.SetAttributes(
		attribute.String("gen_ai.tool.name", call.Tool), attribute.String("countersign.call_id", call.ID),
		attribute.String("countersign.org", call.Org), attribute.String("countersign.outcome", call.Outcome),
	)
	if call.IsDenied {
		s.setError(call.Outcome)
	}
	s.span.End()
}

// StartRequest begins the span of a request to an ERP, and names it in the request's header.
func (t *Traces) StartRequest(ctx context.Context, erp, method, template string, header http.Header) Span {
	if t == nil || !trace.SpanContextFromContext(ctx).IsValid() {
		return Span{}
	}
	ctx, span := t.tracer.Start(ctx, method+" "+template, trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(
		attribute.String("http.request.method", method), attribute.String("url.template", template), attribute.String("countersign.erp", erp),
	))
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(header))
	return Span{span}
}

// EndRequest ends what StartRequest began. The status is 0 if no reply came.
func (s Span) EndRequest(status int) {
	if s.span == nil {
		return
	}
	if status == 0 {
		s.setError("no_reply")
	} else if s.span.SetAttributes(attribute.Int("http.response.status_code", status)); status >= http.StatusBadRequest {
		s.setError(strconv.Itoa(status))
	}
	s.span.End()
}

func (s Span) setError(kind string) {
	s.span.SetAttributes(attribute.String("error.type", kind))
	s.span.SetStatus(codes.Error, "")
}

// TraceID is the field that leads from a line of the log to its trace.
func (s Span) TraceID() zap.Field {
	if s.span == nil {
		return zap.Skip()
	}
	return zap.Stringer("trace_id", s.span.SpanContext().TraceID())
}
