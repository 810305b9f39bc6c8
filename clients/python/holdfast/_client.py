import base64
import datetime
import functools
import inspect
import json
import ssl
import urllib.parse
from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Any, ParamSpec, TypeVar

from ._errors import AlreadyDone, Invalid, Lost, UnknownOutcome, leaves_doubt
from ._lease import Lease, now
from ._server import Answer, Call, Server

P = ParamSpec("P")
T = TypeVar("T")
Time = float | datetime.timedelta
Request = dict[str, Any]  # a JSON object

_MAX_RESULT = 64 * 1024
_MAX_WAIT = 3600


def request_for(name: str, **options: object) -> Request:
    request: Request = {"name": name}
    for key, value in options.items():
        if isinstance(value, datetime.timedelta):
            request[key] = value.total_seconds()
        elif key == "also" and isinstance(value, str):
            request[key] = [value]
        elif value is not None and value is not False and value != ():
            request[key] = value
    return request


def take(call: Call, request: Request) -> Lease:
    wait, asked = request.get("wait", 0), now()
    try:
        patience = min(max(wait, 0), _MAX_WAIT) if isinstance(wait, (int, float)) else _MAX_WAIT
        lease = Lease(call, call.send("hold", request, call.server.timeout, patience), asked)
        lease._start()
        return lease
    except BaseException:
        call.close()
        raise


def call_with(work: Callable[..., T], lease: Lease) -> T:
    """Gives work the lease if it needs an argument."""
    try:
        inspect.signature(work).bind()
    except TypeError:
        return work(lease)
    return work()


def fail(lease: Lease, failure: BaseException) -> None:
    """Records how run-once work went wrong. The caller raises its exception, unless this raises another."""
    unknown = leaves_doubt(failure) or lease._loss is not None
    lease._end_quietly({"outcome": "unknown" if unknown else "failed"})
    if unknown and isinstance(failure, Exception) and not isinstance(failure, UnknownOutcome):
        raise UnknownOutcome(f"the work may have happened: {failure!r}") from failure


def complete(lease: Lease, value: object) -> Any:
    unstorable = None
    try:
        result = json.dumps(value, separators=(",", ":"), allow_nan=False).encode()
    except (TypeError, ValueError, RecursionError) as error:
        result, unstorable = b"", error
    try:
        # One byte over the limit tells the server as much as all of them.
        lease._end({"outcome": "done", "result_base64": base64.b64encode(result[:_MAX_RESULT + 1]).decode()})
    except Lost as loss:
        raise UnknownOutcome(f"the work ran but may not have been recorded: {loss}") from loss
    if unstorable is not None:
        raise Invalid(f"the work is done, but its result has no JSON form: {unstorable}")
    return decode(result)


def decode(result: bytes) -> Any:
    """A result that another language stored, and that is not JSON, comes back as bytes."""
    try:
        return json.loads(result) if result else None
    except ValueError:
        return result


class Lock:
    """A `with` block or a decorator. One that is used by several threads must be the latter."""

    def __init__(self, server: Server, request: Request) -> None:
        self._server, self._request = server, request
        self._lease: Lease | None = None

    def __enter__(self) -> Lease:
        if self._lease is not None:
            raise Invalid("this lock() is in use: call lock() for each block")
        lease = take(Call(self._server), self._request)
        if self._lease is not None:
            lease._end_quietly({})
            raise Invalid("this lock() is in use: call lock() for each block")
        self._lease = lease
        return lease

    def __exit__(self, kind: type | None, failure: BaseException | None, trace: TracebackType | None) -> None:
        lease, self._lease = self._lease, None
        if lease is not None:
            (lease._end if failure is None else lease._end_quietly)({})

    def __call__(self, work: Callable[P, T]) -> Callable[P, T]:
        if inspect.iscoroutinefunction(work) or inspect.isgeneratorfunction(work) or inspect.isasyncgenfunction(work):
            raise Invalid("its body would run after the lock has ended: use AsyncClient, or a `with` block inside it")

        @functools.wraps(work)
        def locked(*args: P.args, **kwargs: P.kwargs) -> T:
            with Lock(self._server, self._request):
                return work(*args, **kwargs)

        return locked


class Client:
    """The URL and the token default to $HOLDFAST_URL and $HOLDFAST_SERVE_TOKEN. Times are seconds."""

    def __init__(
        self, url: str | None = None, token: str | None = None, *, timeout: float = 10, tls: ssl.SSLContext | None = None
    ) -> None:
        self._server = Server(url, token, timeout, tls)

    def lock(
        self, name: str, *, wait: Time = 0, ttl: Time | None = None, owner: str | None = None, shared: bool = False,
        limit: int | None = None, mixed_limits: bool = False, also: Sequence[str] = (), keep: Time | None = None,
    ) -> Lock:
        """Entering it raises Busy or Unavailable, and leaving it raises Lost if the lock did not last."""
        return Lock(self._server, request_for(
            name, wait=wait, ttl=ttl, owner=owner, shared=shared, limit=limit, mixed_limits=mixed_limits, also=also, keep=keep
        ))

    def once(
        self, name: str, keep: Time, work: Callable[[], object] | Callable[[Lease], object], *, wait: Time = 0,
        ttl: Time | None = None, owner: str | None = None, also: Sequence[str] = (), rerun: bool = False,
    ) -> Any:
        """Calls work unless it was done within the last keep, and returns its result as that comes back from JSON.

        An ordinary exception is a definite failure, after which the next caller runs it. The name is refused as
        unknown after the death of this process, a loss, an interrupt, an UnknownOutcome, or an error of the
        network after a request may have left. Work that knows better raises Failed.
        """
        if inspect.iscoroutinefunction(work):
            raise Invalid("work that is async needs an AsyncClient")
        request = request_for(name, wait=wait, ttl=ttl, owner=owner, also=also, rerun=rerun)
        try:
            lease = take(Call(self._server), request | request_for(name, once=keep or 0))
        except AlreadyDone as done:
            return decode(done.result)
        try:
            value = call_with(work, lease)
        except BaseException as failure:
            fail(lease, failure)
            raise
        return complete(lease, value)

    def status(self, name: str) -> Answer:
        """Who holds a name and who waits for it, as the API says."""
        return self._server.call("status?" + urllib.parse.urlencode({"name": name}), None)
