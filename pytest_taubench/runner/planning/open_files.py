"""Making room for a connection to each role's server in each conversation."""

import sys

from pytest_taubench._util.errors import Refusal
from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.config.settings import Settings

_FOR_THE_REST = 64  # pytest, the engine and the run folder
_HEADROOM = 8  # for rerankers' threads, shells and a user's own clients


def allow_open_files(settings: Settings, endpoints: list[Endpoint], trials: int) -> None:
    """Raise the soft limit on open files, or refuse if the hard one is too low."""
    if sys.platform == "win32":
        return
    import resource

    each = max(len(endpoints), 1)  # a conversation keeps a connection to each role's server
    needed = min(settings.concurrency, trials) * each + _FOR_THE_REST
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = needed * _HEADROOM
    if hard != resource.RLIM_INFINITY:
        wanted = min(wanted, hard)
    if wanted < needed and settings.concurrency > 1:
        most = max((hard - _FOR_THE_REST) // each, 1)
        raise Refusal(
            f"--taubench-concurrency={settings.concurrency} needs up to {needed} open files in "
            f"each process, and the limit is {hard}. Raise `ulimit -n`, or lower the concurrency "
            f"to {most} and add -n."
        )
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
