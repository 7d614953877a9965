def with_limits(pytester, soft, hard):
    pytester.makeconftest(f"""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, ({soft}, {hard}))
        def pytest_runtest_setup():
            assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] == {hard}
    """)


def test_a_low_hard_limit_on_open_files_is_refused_before_spending(run, pytester, server):
    with_limits(pytester, 256, 256)
    run(concurrency=200, apart=True).refused("ulimit -n", "lower the concurrency to 64")
    assert not server.seen


def test_a_low_soft_limit_is_raised_and_a_few_trials_need_only_a_few_files(run, pytester):
    with_limits(pytester, 40, 256)
    assert run(limit=2, concurrency=200, apart=True).counts() == (2, 0, 0)
