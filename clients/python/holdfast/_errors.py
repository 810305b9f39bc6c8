class Error(Exception):
    """Any error of this package."""


class Busy(Error):
    """Someone else has the lock."""


class Unavailable(Error):
    """The server or its store did not answer, or refused us. Nothing is known of the lock."""


class Lost(Error):
    """The lock ended before it was released, so the work may have overlapped with another's."""


class Invalid(Error, ValueError):
    """A name or option can never work."""


class UnknownOutcome(Error):
    """Nobody knows whether run-once work happened. Work that cannot tell raises this too."""


class Failed(Error):
    """Raised by run-once work that knows it did nothing, whatever exception caused this one."""


class ResultTooLarge(Error):
    """Run-once work is done, but its result was over 64 KiB and was not stored."""


class AlreadyDone(Error):
    """Carries a stored result to once()."""

    def __init__(self, detail: str, result: bytes) -> None:
        super().__init__(detail)
        self.result = result


# By name, so that requests, urllib3, httpx, aiohttp and botocore need not be imported.
_NEVER_LEFT = {
    "Failed", "ConnectionRefusedError", "gaierror", "SSLCertVerificationError", "ConnectTimeout", "ConnectTimeoutError",
    "ConnectError", "NewConnectionError", "ClientConnectorError", "ConnectionTimeoutError", "PoolTimeout",
}
_MAY_HAVE_LEFT = {
    "TimeoutError", "ConnectionError", "HTTPException@http.client", "SSLEOFError", "IncompleteReadError", "Timeout",
    "ChunkedEncodingError", "ProtocolError", "TransportError", "ClientConnectionError", "ClientPayloadError",
    "HTTPClientError",
}


def leaves_doubt(failure: BaseException) -> bool:
    """Whether run-once work may have happened, in spite of its exception."""
    if not isinstance(failure, Exception):
        return True
    chain: list[BaseException] = []
    link: object = failure
    while isinstance(link, BaseException) and link not in chain:
        chain.append(link)
        link = link.__cause__ or getattr(link, "reason", None) or link.__context__
    if any(isinstance(link, UnknownOutcome) for link in chain):
        return True
    kinds = {kind for link in chain for kind in type(link).__mro__}
    names = {kind.__name__ for kind in kinds} | {f"{kind.__name__}@{kind.__module__}" for kind in kinds}
    return names.isdisjoint(_NEVER_LEFT) and not names.isdisjoint(_MAY_HAVE_LEFT)
