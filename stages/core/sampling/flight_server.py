"""The socket transport, on Arrow Flight: one call a batch, as a stream of chunks of bytes."""

import errno
import hmac
import json
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import flight

from stages.core.runtime.errors import InputError
from stages.core.sampling.address import Address
from stages.core.sampling.reply import Reply

MAX_CALLS = 64
_MAX_TICKET_BYTES = 1024
_STOP_SECONDS = 2


@dataclass(frozen=True)
class Guard:
    address: Address
    token: bytes | None
    certificates: list[tuple[bytes, bytes]]

    @classmethod
    def checked(
        cls, address: Address, token: bytes | None, cert: Path | None, key: Path | None
    ) -> "Guard":
        if not (cert and key):
            return cls(address, token, [])
        pair = cert.read_bytes(), key.read_bytes()
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, password="")
        except ssl.SSLError as error:
            raise InputError(
                f"{cert} and {key} are not a certificate and its key: give both as PEM, with no "
                "passphrase"
            ) from error
        return cls(address, token, [pair])


def check_port(address: Address) -> None:
    """Try the address before the graph is prepared. Flight would not say why it cannot listen."""
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        socket.create_server((address.host, address.port), family=family).close()
    except OSError as error:
        busy = error.errno == errno.EADDRINUSE
        cause = "the port is in use" if busy else "this host has no such address, or forbids it"
        raise InputError(f"cannot serve on {address}: {cause}: give another --serve") from error


class _TokenCheck(flight.ServerMiddlewareFactory):
    def __init__(self, token: bytes) -> None:
        super().__init__()
        self._expected = b"Bearer " + token

    def start_call(self, _info: Any, headers: dict[str, list[str]]) -> None:
        given = "".join(headers.get("authorization", [])).encode()
        if not hmac.compare_digest(given, self._expected):
            raise flight.FlightUnauthenticatedError("wrong token")


class FlightServer(flight.FlightServerBase):
    def __init__(self, guard: Guard, answer: Callable[[Any], Reply]) -> None:
        self._answer, self._calls = answer, threading.Semaphore(MAX_CALLS)
        middleware = {"token": _TokenCheck(guard.token)} if guard.token else {}
        try:
            super().__init__(
                str(guard.address), tls_certificates=guard.certificates, middleware=middleware
            )
        except pa.ArrowException as error:
            check_port(guard.address)
            raise InputError(f"cannot serve on {guard.address}: {error}") from error
        self.address = replace(guard.address, port=self.port)

    def do_get(self, _context: Any, ticket: Any) -> Any:
        stream = self._stream(ticket.ticket)
        return flight.GeneratorStream(next(stream), stream)

    def _stream(self, ticket: bytes) -> Iterator[Any]:
        """The schema, which holds the size, and then the chunks."""
        if not self._calls.acquire(blocking=False):
            raise flight.FlightUnavailableError("too many calls at once")
        try:
            reply = self._reply(ticket)
            yield (schema := pa.schema({"bytes": pa.uint8()}, {"size": str(reply.nbytes)}))
            for chunk in reply.chunks():
                column = pa.Array.from_buffers(pa.uint8(), len(chunk), [None, pa.py_buffer(chunk)])
                yield pa.record_batch([column], schema=schema)
        finally:
            self._calls.release()

    def _reply(self, ticket: bytes) -> Reply:
        try:
            fields = json.loads(ticket[:_MAX_TICKET_BYTES])
        except (ValueError, RecursionError):
            fields = None
        return self._answer(fields)

    def stop(self) -> None:
        """A shutdown waits for every call, and a stopped trainer's would never end."""
        closing = threading.Thread(target=self.shutdown, daemon=True)
        closing.start()
        closing.join(_STOP_SECONDS)
