import contextlib
import json
import shutil
import subprocess
import sys

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_taubench._util.errors import Refusal
from pytest_taubench.analysis.report import build_report
from pytest_taubench.config.settings import Gates
from pytest_taubench.reports.markdown import markdown
from pytest_taubench.reports.spreadsheet import spreadsheet
from pytest_taubench.schema.manifest import Manifest
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.report import Report
from pytest_taubench.store.formats.folder import read_folder
from pytest_taubench.store.formats.migrations import parse_record
from tests.support.shared import RELEASED_RUN, ROOT, read, write
from tests.support.strategies import damaged

RECORD = "records/smart_lock/dead_battery.json"
LATER = {"added_later": {"by": [1, None]}}


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], part[key]) for key in part)
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize(
    ("model", "name"), [(Manifest, "run.json"), (TrialRecord, RECORD), (Report, "summary.json")]
)
def test_a_released_file_loses_nothing_in_a_round_trip(model, name):
    document = read(RELEASED_RUN / name) | LATER
    assert holds(model.model_validate(document).model_dump(), document)


def test_unknown_keys_at_any_depth_survive_a_resume_and_a_merge(run, taubench, pytester):
    config = {"task": "0,1", "resume": True, "max_steps": 4}
    for part in (1, 2):
        run(out=f"shard{part}", shard=f"{part}/2", **config)
    manifest, record = read("shard1/run.json"), read("shard1/records/retail/0.json")
    in_manifest = [manifest, manifest["plan"][0], manifest["other_usage"]["agent"]]
    in_manifest += [manifest[key] for key in ("engine", "dataset", "config")]
    for holder in (*in_manifest, record, record["usage"]["agent"], record["explanation"]):
        holder |= LATER
    record["turns"]["of a later kind"] = 1
    write("shard1/run.json", manifest)
    write("shard1/records/retail/0.json", record)
    pytester.makeconftest("def pytest_taubench_check(result): assert False, 'so it is rewritten'")
    assert run(out="shard1", shard="1/2", **config).record["failed_checks"]
    assert taubench("merge", "shard1", "shard2", "--out=whole").status == 1
    for folder in ("shard1", "whole"):
        assert json.dumps(read(f"{folder}/run.json")).count("added_later") == len(in_manifest)
        again = read(f"{folder}/records/retail/0.json")
        assert (json.dumps(again).count("added_later"), again["turns"]) == (3, record["turns"])


def test_the_schema_takes_a_released_report_and_no_broken_one(taubench):
    validator = jsonschema.Draft202012Validator(json.loads(taubench("schema").text))

    def is_valid(record, report):
        test = {"nodeid": "a", "outcome": "failed", "metadata": {"taubench": record}}
        return validator.is_valid({"tests": [test], "taubench": report})

    record, report = read(RELEASED_RUN / RECORD), read(RELEASED_RUN / "summary.json")
    assert is_valid(record, report)
    assert not is_valid(record | {"status": "fine"}, report)
    assert not is_valid({key: record[key] for key in record if key != "reward"}, report)
    assert not is_valid(record, report | {"summary": report["summary"] | {"pass_rate": 2}})


@settings(max_examples=2 * settings.default.max_examples)
@given(data=st.data())
def test_a_damaged_file_is_refused_on_opening_or_else_reported_on(tmp_path_factory, data):
    folder = tmp_path_factory.getbasetemp() / "fuzzed-run"
    if not folder.exists():
        shutil.copytree(RELEASED_RUN, folder)
    chosen = data.draw(st.sampled_from(["run.json", RECORD]))
    for name in ("run.json", RECORD):
        sound = read(RELEASED_RUN / name)
        write(folder / name, data.draw(damaged(sound)) if name == chosen else sound)
    opened = None
    with contextlib.suppress(Refusal):
        opened = read_folder(folder)
    if opened:
        report = build_report(opened, Gates.parse({"fail_under": 0.5}), None)
        assert not report.gate.met
        assert markdown(report)
        assert spreadsheet(opened, report)


@pytest.mark.slow
def test_mypy_catches_a_misspelt_field_or_name(tmp_path):
    (tmp_path / "slips.py").write_text(
        "from pytest_taubench.schema.record import TrialRecord\n"
        "def slips(record: TrialRecord) -> None:\n"
        "    print(record.rewrad)\n"
        "    record.corect = True\n"
        "    record.status = 'pased'\n"
        "    print(record.usage['agnet'])\n"
        "    print(record.usage['agent'].tokns)\n"
        "    print(record.usage['agent'].tokens)\n"
    )
    # Reading the rest of the package, with the SDKs, would take half a minute.
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\n[mypy-pytest_taubench.agents.*,pytest_taubench._plugin.*]\nfollow_imports = skip"
    )
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "slips.py"]
    environment = {"MYPYPATH": str(ROOT)}
    checked = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    lines = [line.split(":")[1] for line in checked.stdout.splitlines() if ": error:" in line]
    assert lines == ["3", "4", "5", "6", "7"], checked.stdout + checked.stderr


def test_a_reason_that_was_stored_as_a_number_is_read():
    record = read(RELEASED_RUN / RECORD) | {"known_bad": 1234}
    assert parse_record(record).known_bad == "1234"
