"""`taubench export --format=otlp`."""

import json
import sys
from collections import Counter

import pytest

from tests.support.needs import needs
from tests.support.server import Http, error
from tests.support.shared import ROOT, read

pytestmark = needs("otel")
KEY = "the-collectors-key-0123456789"


def traces_in(path):
    """Each trial's spans by its test's id, with their attributes as plain values."""
    traces = {}
    for line in path.read_text().splitlines():
        spans = json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"]
        for span in spans:
            for each in span["attributes"]:
                [(kind, value)] = each["value"].items()
                span[each["key"]] = int(value) if kind == "intValue" else value
        traces[spans[0]["taubench.test"]] = spans
    return traces


def test_a_trace_has_a_trials_requests_calls_usage_reward_and_origin(
    regression, taubench, tmp_path, monkeypatch
):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")  # which is about a program's own tracing
    out, after = tmp_path / "traces.jsonl", regression.after
    said = taubench("export", after.folder, "--format=otlp", "--out", out)
    assert said.text == f"wrote {out}: 9 traces\n"
    traces = traces_in(out)
    assert traces.keys() == after.records.keys()
    assert len({spans[0]["traceId"] for spans in traces.values()}) == 9
    for name, (root, *children) in traces.items():
        record = after.records[name]
        assert (len(root["traceId"]), root.get("taubench.reward")) == (32, record["reward"])
        assert (root["status"].get("code") == 2) == (record["status"] == "error")
        origin = (record["explanation"] or {}).get("origin") or {}
        assert root.get("taubench.origin.reason") == origin.get("reason")
        for span in children:
            assert (span["traceId"], span["parentSpanId"]) == (root["traceId"], root["spanId"])
            times = [
                int(s[f"{end}TimeUnixNano"])
                for s, end in zip(
                    (root, span, span, root), ("start", "start", "end", "end"), strict=True
                )
            ]
            assert times == sorted(times)
        chats = [span for span in children if span["gen_ai.operation.name"] == "chat"]
        usage = {role.replace("user", "simulator"): used for role, used in record["usage"].items()}
        assert Counter(s["taubench.role"] for s in chats) == {
            r: u["requests"] for r, u in usage.items()
        }
        assert sum(s["gen_ai.usage.input_tokens"] for s in chats) == sum(
            u["input_tokens"] for u in usage.values()
        )
        assert all("gen_ai.output.messages" in s for s in chats if s["taubench.role"] != "judge")
        calls = [span["gen_ai.tool.call.id"] for span in children if "gen_ai.tool.name" in span]
        asked = [json.loads(s["gen_ai.output.messages"])[0]["parts"][-1].get("id") for s in chats]
        assert (len(calls), calls) == (record["turns"]["tool_calls"], list(filter(None, asked)))

    taubench("export", after.folder, "--format=otlp", "--out", tmp_path / "again")
    assert (tmp_path / "again").read_text() == out.read_text()


def test_tau2s_results_have_the_requests_that_their_messages_state(regression, taubench, tmp_path):
    results = read(regression.before.folder / "tau2-results/retail.json")
    for simulation in results["simulations"]:
        simulation.pop("info", None)
    (source := tmp_path / "results.json").write_text(json.dumps(results))
    said = taubench("export", source, "--format=otlp", "--out", out := tmp_path / "traces.jsonl")
    assert "holds no log of its requests" in said.text
    roles = Counter(span.get("taubench.role") for span in traces_in(out)["retail-1"])
    usage = regression.before.records["retail-1"]["usage"]
    assert (roles["agent"], roles["simulator"]) == (
        usage["agent"]["requests"],
        usage["user"]["requests"],
    )


@pytest.mark.parametrize("stored", ["0.1/shard-1", "0.2/shard-1"])
def test_what_earlier_releases_stored_is_exported(taubench, tmp_path, stored):
    taubench("export", ROOT / "tests/stored" / stored, "--format=otlp", "--out", tmp_path / "out")
    [(root, *calls)] = traces_in(tmp_path / "out").values()
    assert (root["taubench.reward"], calls[0]["gen_ai.operation.name"]) == (1, "execute_tool")


def test_a_collector_gets_them_and_its_refusal_costs_no_file(
    server, taubench, tmp_path, monkeypatch
):
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    export = ("export", ROOT / "tests/stored/0.2/stopped", "--format=otlp")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", f"x-key={KEY}")
    server.other_paths["/v1/traces"] = Http(200, b"")
    assert f"to {server.root}/v1/traces" in taubench(*export, "--collector", server.root).text
    received = ExportTraceServiceRequest.FromString(server.seen[0].body)
    assert received.resource_spans[0].scope_spans[0].spans[0].name.startswith("invoke_agent")
    assert server.seen[0].headers["x-key"] == KEY

    server.other_paths["/v1/traces"] = error(401, f"wrong key {KEY}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.root)
    refused = taubench(*export, "--out", tmp_path / "traces.jsonl")
    refused.refused("did not take a trace", "401")
    assert KEY not in refused.text and traces_in(tmp_path / "traces.jsonl")


def test_without_the_extra_the_fix_is_named(taubench, monkeypatch):
    monkeypatch.setitem(sys.modules, "pytest_taubench.exports.otlp", None)
    monkeypatch.delattr("pytest_taubench.exports.otlp", raising=False)
    refused = taubench("export", ROOT / "tests/stored/0.2/stopped", "--format=otlp", "--out=x")
    refused.refused("pytest-taubench[otel]")
