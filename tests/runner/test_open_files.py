def with_limits(pytester, soft, hard):
    pytester.makeconftest(f"""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, ({soft}, {hard}))
    """)


def test_a_low_soft_limit_is_raised(run, pytester):
    with_limits(pytester, 40, 1000)
    assert run(limit=40, concurrency=40, apart=True).counts() == (40, 0, 0)


def test_a_low_hard_limit_is_refused_before_spending(run, pytester, server):
    with_limits(pytester, 256, 256)
    run(concurrency=200, apart=True).refused("ulimit -n", "lower the concurrency to 64")
    assert not server.seen
    assert run(limit=2, concurrency=200, apart=True).status == 0
