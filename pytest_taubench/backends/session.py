"""One opened backend. All of it runs on one thread, since a connection may be bound to that."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import inspect
import json
import queue
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import describe_exception, first_of, require_mcp
from pytest_taubench._util.text import without_surrogates
from pytest_taubench._util.threads import in_thread, settle
from pytest_taubench.backends.interface import Backend, BackendError
from pytest_taubench.backends.states.tables import State, as_tables, plain
from pytest_taubench.backends.tools import FunctionTool, Tool

T = TypeVar("T")
# Returns the seconds to wait before it is asked again, or raises if the caller must stop waiting.
Patience = Callable[[], float | None]

_UNWINDING_SECONDS, _TEARDOWN_SECONDS = 3.0, 30.0


@dataclass(frozen=True)
class Output:
    text: str
    is_error: bool = False
    value: Any = None  # what the tool returned or raised

    @property
    def data(self) -> Any:
        """The text as JSON, if it is that."""
        try:
            return json.loads(self.text)
        except (ValueError, RecursionError):
            return self.text


class Session:
    _open_ones: ClassVar[set["Session"]] = set()

    def __init__(self, open_backend: Callable[[], Any], patience: Patience) -> None:
        self._patience = patience
        self._jobs: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]
        self._jobs = queue.SimpleQueue()
        self._context = contextvars.Context()  # so that tools see what the opening has set
        self._teardown = contextlib.ExitStack()
        self._awaiting: asyncio.Task[Any] | None = None
        self._is_free = threading.Event()  # of its last job
        self.tools: dict[str, Tool] = {}
        self.annotations: dict[str, Json | None] = {}  # of its MCP server's tools
        self._ended = in_thread(self._serve)
        self._open_ones.add(self)
        try:
            self._backend = self._run("opening the backend", lambda: self._open(open_backend))
        except BaseException:
            with contextlib.suppress(BackendError):
                self.close()
            raise

    @classmethod
    def close_all(cls) -> None:
        """Tear down those of conversations that an interrupted run has abandoned."""
        concurrent.futures.wait([in_thread(each.close) for each in cls._open_ones.copy()])

    def call(self, name: str, arguments: Json) -> Output:
        """Call a tool. Whatever it raises is its output, for the agent to see."""
        return self._run(f"calling {name}", lambda: self._call(name, arguments))

    def state(self) -> State:
        return self._run("reading the state", lambda: as_tables(plain(self._read_state())))

    def raw_state(self) -> Any:
        return self._run("reading the state", self._read_state)

    def close(self) -> None:
        self._jobs.put(None)
        if task := self._awaiting:
            with contextlib.suppress(RuntimeError):  # its loop has closed
                task.get_loop().call_soon_threadsafe(task.cancel)
        closing = self._ended
        if not self._is_free.wait(_UNWINDING_SECONDS):  # a plain tool blocks its thread
            self._context = self._context.copy()
            closing = in_thread(self._teardown.pop_all().close)
        has_ended = concurrent.futures.wait([closing], _TEARDOWN_SECONDS).done
        self._open_ones.discard(self)
        if not has_ended:
            raise BackendError(f"the backend had not closed after {_TEARDOWN_SECONDS:g} s")
        if error := closing.exception():
            raise BackendError(f"closing the backend failed: {describe_exception(first_of(error))}")

    def _run(self, doing: str, job: Callable[[], T]) -> T:
        outcome: Future[T] = Future()
        self._jobs.put((outcome, job))
        while not outcome.done():
            if self._ended.done() and not outcome.done():
                raise BackendError(f"{doing} failed: the backend is closed")
            waited: list[Future[Any]] = [outcome, self._ended]
            concurrent.futures.wait(waited, self._patience(), concurrent.futures.FIRST_COMPLETED)
        if (error := outcome.exception()) is None:
            return outcome.result()
        if isinstance(error := first_of(error), BackendError):
            raise error
        raise BackendError(f"{doing} failed: {describe_exception(error)}")

    def _serve(self) -> None:
        # The loop runs only while something is awaited, so plain tools may call asyncio.run.
        with asyncio.Runner() as runner, self._teardown:
            self._loop = runner.get_loop()
            while job := self._jobs.get():
                settle(*job)
            self._is_free.set()

    def _open(self, open_backend: Callable[[], Any]) -> Backend:
        opened = self._awaited(self._context.run(open_backend))
        if inspect.isgenerator(generator := opened):
            opened = contextlib.contextmanager(lambda: generator)()
        elif inspect.isasyncgen(generator):
            opened = contextlib.asynccontextmanager(lambda: generator)()
        backend = self._entered(opened)
        if not isinstance(backend, Backend):
            raise BackendError(
                f"the function given as `backend` must return or yield a Backend, not "
                f"{type(backend).__name__}."
            )
        if not callable(backend.state):
            raise BackendError("`state` must be a function, as in state=gym.dump. Do not call it.")
        tools: list[Tool] = list(map(FunctionTool, backend.tools))
        if backend.mcp:
            require_mcp("Backend.from_mcp")
            from pytest_taubench.backends.mcp_client import connected

            served = self._entered(connected(backend.mcp))
            self.annotations = {tool.name: tool.annotations for tool in served}
            tools += served
        for tool in tools:
            if self.tools.setdefault(tool.name, tool) is not tool:
                raise BackendError(f"two tools are named {tool.name}. Rename one.")
        return backend

    def _entered(self, manager: Any) -> Any:
        """Enter a context. It is left with no exception, so that a teardown needs no `finally`."""
        if isinstance(manager, contextlib.AbstractContextManager):
            value = self._context.run(manager.__enter__)
            self._teardown.callback(lambda: self._context.run(manager.__exit__, None, None, None))
            return value
        if not isinstance(manager, contextlib.AbstractAsyncContextManager):
            return manager
        entered, released = self._loop.create_future(), asyncio.Event()

        async def hold() -> None:  # one task must both enter and leave it
            async with manager as value:
                entered.set_result(value)
                # A connection that fails cancels this task. The call that meets it says so.
                with contextlib.suppress(asyncio.CancelledError):
                    await released.wait()

        holding = self._loop.create_task(hold(), context=self._context)
        self._awaited(asyncio.wait([holding, entered], return_when=asyncio.FIRST_COMPLETED))
        if not entered.done():
            holding.result()
        self._teardown.callback(self._loop.run_until_complete, holding)
        self._teardown.callback(released.set)
        return entered.result()

    def _awaited(self, result: Any) -> Any:
        async def wait_for(awaitable: Awaitable[Any]) -> Any:
            return await awaitable

        if not inspect.isawaitable(result):
            return result
        self._awaiting = self._loop.create_task(wait_for(result), context=self._context)
        try:
            return self._loop.run_until_complete(self._awaiting)
        finally:
            self._awaiting = None

    def _read_state(self) -> Any:
        return self._awaited(self._context.run(self._backend.state))

    def _call(self, name: str, arguments: Json) -> Output:
        try:
            if name not in self.tools:
                raise ValueError(f"Tool '{name}' not found.")
            tool = self.tools[name]
            value = self._awaited(self._context.run(tool.call, tool.typed(arguments)))
            value = list(value) if isinstance(value, Iterator) else value  # such as a cursor
        except BackendError:
            raise
        except (Exception, SystemExit) as error:
            problem = str(error) or type(error).__name__
            return Output(without_surrogates(f"Error: {problem}"), is_error=True, value=error)
        data = plain(value, str)
        text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
        return Output(without_surrogates(text), value=value)
