import pytest

from pytest_taubench._util.errors import Refusal
from pytest_taubench.data.dataset import in_plain_text
from pytest_taubench.schema.domain import domain_named

FILES = {"db.json": "utf-8-sig", "policy.md": "utf-16", "tasks.json": "utf-16"}


def test_data_reads_the_same_however_it_was_saved(run, server):
    data = run.copy_of_data("retail")
    clean, prompt = run(task="0"), server.asked("agent")[0].messages[0]
    for name, encoding in FILES.items():
        path = data / "tau2/domains/retail" / name
        path.write_text(path.read_text("utf-8"), encoding)
    for no_shortcuts in (False, True):
        outcome = run(task="0", data=str(data), no_shortcuts=no_shortcuts)
        assert (outcome.status, outcome.ours["dataset"]) == (
            0,
            clean.ours["dataset"] | {"path": str(data)},
        )
        assert server.asked("agent")[-1].messages[0] == prompt


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("domains/retail/policy.md", b" \n", "policy.md is empty"),
        ("domains/retail/policy.md", "Café".encode("cp1252"), "policy.md, line 1: not UTF-8"),
        ("user_simulator/simulation_guidelines.md", b"", "simulation_guidelines.md is empty"),
    ],
)
def test_an_empty_or_undecodable_file_is_refused_by_name(run, name, content, problem):
    data = run.copy_of_data("retail")
    (data / "tau2" / name).write_bytes(content)
    with pytest.raises(Refusal, match=problem):
        in_plain_text(data, [domain_named("retail")])


def test_a_run_is_refused_for_it_before_any_request(run, server):
    data = run.copy_of_data("retail")
    (data / "tau2/domains/retail/policy.md").write_text("")
    run(task="0", data=str(data)).refused("policy.md is empty")
    assert not server.seen
