"""Traces through OpenTelemetry's own library: as lines of OTLP's JSON, and to a collector."""

import base64
import logging
import os
from collections.abc import Sequence
from urllib.parse import unquote, urlsplit

from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from pytest_taubench._util.documents import Json, digest
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import remember, scrub, scrub_error
from pytest_taubench._util.text import one_line, without_surrogates
from pytest_taubench.config.model_fields import parse_url
from pytest_taubench.exports.spans import Span, spans_of
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.store.run import Run

_NAME = "pytest-taubench"
_TRACES_PATH = "/v1/traces"
_IDS = ("traceId", "spanId", "parentSpanId")


class Traces:
    def __init__(self, run: Run) -> None:
        self._run, manifest = run, run.manifest
        about = {
            "service.name": os.environ.get("OTEL_SERVICE_NAME") or _NAME,
            "taubench.run": run.path.name,
            "taubench.engine": str(manifest.engine).strip() or None,
            **{f"taubench.tag.{key}": value for key, value in run.tags.items()},
        }
        self._resource = Resource.create(_fit(about))
        self._scope = InstrumentationScope(_NAME, manifest.plugin_version or None)

    def of(self, record: TrialRecord) -> list[ReadableSpan]:
        """Make a trial's trace. Its ids follow from it, so a second export makes no second copy."""
        spans = spans_of(self._run, record)
        trace = digest([self._run.manifest.created, record.name, [s.attributes for s in spans]])
        sampled = TraceFlags(TraceFlags.SAMPLED)
        contexts = [
            SpanContext(int(trace[:32], 16), int(digest([trace, n])[:16], 16), False, sampled)
            for n in range(len(spans))
        ]
        return [
            self._readable(span, context, contexts[0] if span is not spans[0] else None)
            for span, context in zip(spans, contexts, strict=True)
        ]

    def _readable(self, span: Span, own: SpanContext, parent: SpanContext | None) -> ReadableSpan:
        start, end = (round(seconds * 1e6) * 1000 for seconds in (span.start, span.end))
        words = _fit({"name": span.name, "error": span.error})
        return ReadableSpan(
            words["name"],
            own,
            parent,
            self._resource,
            _fit(span.attributes),
            [Event(name, _fit(attributes), end) for name, attributes in span.events.items()],
            kind=SpanKind.CLIENT if span.is_a_request else SpanKind.INTERNAL,
            status=Status(StatusCode.ERROR, words["error"]) if span.error else Status(),
            start_time=start,
            end_time=end,
            instrumentation_scope=self._scope,
        )


def as_json(trace: Sequence[ReadableSpan]) -> Json:
    """Write a request to export it. Unlike protobuf's own JSON, OTLP's has its ids in hex."""
    request: Json = MessageToDict(encode_spans(trace), use_integers_for_enums=True)
    for span in request["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        span |= {key: base64.b64decode(span[key]).hex() for key in _IDS if key in span}
    return request


class Collector(logging.Handler):
    """Sends over HTTP. It is a handler, since the library tells only its log why that failed."""

    def __init__(self, url: str) -> None:
        super().__init__()
        parts = urlsplit(url)
        self.address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        self._last_words = ""
        for name in ("OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"):
            for header in os.environ.get(name, "").split(","):
                remember(unquote(header.partition("=")[2]))
        logging.getLogger("opentelemetry").addHandler(self)
        self._exporter = OTLPSpanExporter(endpoint=url)

    @classmethod
    def named(cls, given: str | None) -> "Collector | None":
        """Find the one that the flag names, or else OpenTelemetry's usual variables."""
        whole, root = (f"OTEL_EXPORTER_OTLP_{kind}ENDPOINT" for kind in ("TRACES_", ""))
        if given:
            parts = urlsplit(parse_url("--collector", given))
            return cls(parts._replace(path=parts.path.rstrip("/") or _TRACES_PATH).geturl())
        if os.environ.get(whole):
            return cls(parse_url(whole, os.environ[whole]))
        if os.environ.get(root):
            return cls(parse_url(root, os.environ[root]).rstrip("/") + _TRACES_PATH)
        return None

    def send(self, trace: Sequence[ReadableSpan]) -> None:
        if self._exporter.export(trace) is not SpanExportResult.SUCCESS:
            raise Refusal(
                f"{self.address} did not take a trace ({one_line(scrub_error(self._last_words))}). "
                "Check that it serves OTLP over HTTP there, which is often on port 4318. A key "
                "goes in OTEL_EXPORTER_OTLP_HEADERS."
            )

    def emit(self, record: logging.LogRecord) -> None:
        self._last_words = self._last_words or record.getMessage()

    def close(self) -> None:
        logging.getLogger("opentelemetry").removeHandler(self)
        super().close()


def _fit(attributes: Json) -> Json:
    return {
        key: scrub(without_surrogates(value)) if isinstance(value, str) else value
        for key, value in attributes.items()
        if value is not None
    }
