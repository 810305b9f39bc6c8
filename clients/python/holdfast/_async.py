import asyncio
import concurrent.futures
import contextlib
import functools
import inspect
import ssl
import threading
from collections.abc import Awaitable, Callable, Sequence
from types import TracebackType
from typing import Any, ParamSpec, TypeVar

from ._client import Client, Request, Time, call_with, complete, decode, fail, request_for, take
from ._errors import AlreadyDone, Invalid
from ._lease import Lease
from ._server import Answer, Call, Server

P = ParamSpec("P")
T = TypeVar("T")


def _begin(step: Callable[[], T]) -> "concurrent.futures.Future[T]":
    """Runs a step in a thread of its own. In a pool, callers who wait would hold up the holder's release."""
    future: "concurrent.futures.Future[T]" = concurrent.futures.Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(step())
        except BaseException as failure:
            future.set_exception(failure)

    threading.Thread(target=run, name="holdfast").start()
    return future


async def _in_thread(step: Callable[[], T]) -> T:
    return await asyncio.wrap_future(_begin(step))


class AsyncLock:
    """An `async with` block or a decorator. A loss cancels the task, and leaving the block then raises Lost."""

    def __init__(self, server: Server, request: Request) -> None:
        self._server, self._request = server, request
        self._entered = self._inside = self._cancelled = False

    async def __aenter__(self) -> Lease:
        if self._entered:
            raise Invalid("this lock() is in use: call lock() for each block")
        self._entered, call = True, Call(self._server)
        taking = _begin(lambda: take(call, self._request))
        try:
            self._lease = await asyncio.wrap_future(taking)
        except BaseException:
            self._entered = False
            taking.add_done_callback(self._give_back)
            if not taking.done():
                call.abort()
            raise
        self._task, self._inside = asyncio.current_task(), True
        loop = asyncio.get_running_loop()

        def cancel_soon() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._cancel)

        self._lease._on_loss = cancel_soon
        if self._lease._loss is not None:
            cancel_soon()
        return self._lease

    def _give_back(self, taking: "concurrent.futures.Future[Lease]") -> None:
        if taking.exception() is None:
            _begin(lambda: taking.result()._end_quietly({"outcome": "failed"} if "once" in self._request else {}))

    def _cancel(self) -> None:
        if self._inside and not self._cancelled and self._task is not None:
            self._cancelled = self._task.cancel("the lock was lost")

    def _leave(self, failure: BaseException | None) -> BaseException | None:
        """Returns the work's failure, which is the loss if that alone has cancelled it."""
        cancelled, self._entered, self._inside, self._cancelled = self._cancelled, False, False, False
        others = getattr(self._task, "uncancel", int)() if cancelled else 0  # Python 3.10 cannot tell
        return self._lease._loss if cancelled and not others and isinstance(failure, asyncio.CancelledError) else failure

    async def __aexit__(self, kind: type | None, failure: BaseException | None, trace: TracebackType | None) -> None:
        lease = self._lease
        end = lease._end if self._leave(failure) in (None, lease._loss) else lease._end_quietly
        await _in_thread(lambda: end({}))

    def __call__(self, work: Callable[P, Awaitable[T]]) -> Callable[P, Awaitable[T]]:
        @functools.wraps(work)
        async def locked(*args: P.args, **kwargs: P.kwargs) -> T:
            async with AsyncLock(self._server, self._request):
                return await work(*args, **kwargs)

        return locked


class AsyncClient:
    """Client, for asyncio. Each lock that is held or waited for takes a thread."""

    def __init__(
        self, url: str | None = None, token: str | None = None, *, timeout: float = 10, tls: ssl.SSLContext | None = None
    ) -> None:
        self._client = Client(url, token, timeout=timeout, tls=tls)

    def lock(
        self, name: str, *, wait: Time = 0, ttl: Time | None = None, owner: str | None = None, shared: bool = False,
        limit: int | None = None, mixed_limits: bool = False, also: Sequence[str] = (), keep: Time | None = None,
    ) -> AsyncLock:
        """See Client.lock."""
        return AsyncLock(self._client._server, request_for(
            name, wait=wait, ttl=ttl, owner=owner, shared=shared, limit=limit, mixed_limits=mixed_limits, also=also, keep=keep
        ))

    async def once(
        self, name: str, keep: Time, work: Callable[[], object] | Callable[[Lease], object], *, wait: Time = 0,
        ttl: Time | None = None, owner: str | None = None, also: Sequence[str] = (), rerun: bool = False,
    ) -> Any:
        """See Client.once. What work returns is awaited."""
        request = request_for(name, once=keep or 0, wait=wait, ttl=ttl, owner=owner, also=also, rerun=rerun)
        lock = AsyncLock(self._client._server, request)
        try:
            lease = await lock.__aenter__()
        except AlreadyDone as done:
            return decode(done.result)
        try:
            value = call_with(work, lease)
            if inspect.isawaitable(value):
                value = await value
        except BaseException as failure:
            await _in_thread(functools.partial(fail, lease, lock._leave(failure) or failure))
            raise
        lock._leave(None)
        return await _in_thread(lambda: complete(lease, value))

    async def status(self, name: str) -> Answer:
        """See Client.status."""
        return await _in_thread(lambda: self._client.status(name))
