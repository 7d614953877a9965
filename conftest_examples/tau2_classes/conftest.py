"""A domain on tau2's own classes, in which both the agent and the customer have tools.

pytest --taubench-category=smart_lock --taubench-model=oracle
"""


def pytest_taubench_register(registry):
    import smart_lock  # here, so that tau2 is imported only when the plugin is asked for

    registry.register_domain(smart_lock.get_environment, "smart_lock")
    registry.register_tasks(smart_lock.get_tasks, "smart_lock")
