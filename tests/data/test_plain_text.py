import pytest

FILES = {"db.json": "utf-8-sig", "policy.md": "utf-16", "tasks.json": "utf-16"}


@pytest.mark.parametrize("flag", ["-n0", "--taubench-no-shortcuts"])
def test_data_reads_the_same_however_it_was_saved(run, server, flag):
    data = run.copy_of_data("retail")
    clean, prompt = run(task="0", data=str(data)), server.asked("agent")[0].messages[0]
    for name, encoding in FILES.items():
        path = data / "tau2/domains/retail" / name
        path.write_text(path.read_text("utf-8"), encoding)
    outcome = run(flag, task="0", data=str(data))
    assert (outcome.status, outcome.ours["dataset"]) == (0, clean.ours["dataset"])
    assert server.asked("agent")[-1].messages[0] == prompt


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("domains/retail/policy.md", b" \n", "policy.md is empty"),
        ("domains/retail/policy.md", "Café".encode("cp1252"), "policy.md, line 1: not UTF-8"),
        ("user_simulator/simulation_guidelines.md", b"", "simulation_guidelines.md is empty"),
    ],
)
def test_an_empty_or_undecodable_file_is_refused_by_name(run, server, name, content, problem):
    data = run.copy_of_data("retail")
    (data / "tau2" / name).write_bytes(content)
    run(task="0", data=str(data)).refused(problem)
    assert not server.seen
