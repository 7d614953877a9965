def test_tasks_lists_and_shows(run, taubench):
    data = f"--data={run.data}"
    assert len(taubench("tasks", "--category=airline", data).text.splitlines()) == 50
    shown = taubench("tasks", "taubench::test_task[telecom-bf9cd8d0-trial2]", data).text
    assert "sample taubench_telecom_bf9cd8d0" in shown
    assert "gold actions:" in shown
    taubench("tasks", "retail-1140", data).refused("Did you mean 'retail-110'?")
