"""The client of `holdfast serve`. It needs nothing but the standard library."""

from ._async import AsyncClient
from ._client import Client
from ._errors import Busy, Error, Failed, Invalid, Lost, ResultTooLarge, Unavailable, UnknownOutcome
from ._lease import Lease

__all__ = [
    "AsyncClient", "Busy", "Client", "Error", "Failed", "Invalid", "Lease", "Lost", "ResultTooLarge", "Unavailable",
    "UnknownOutcome",
]
