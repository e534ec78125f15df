"""The trainer's end of the socket transport. It tries again until its timeout."""

import json
import threading
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import flight

from stages.core.runtime.errors import GembError, InputError
from stages.core.runtime.job import Progress
from stages.core.sampling.address import Address, read_token
from stages.core.sampling.requests import Request

_RETRY_SECONDS = 0.25


class FlightClient:
    """Each thread has its own connection."""

    def __init__(
        self,
        url: str,
        token_file: Path | None,
        tls_ca: Path | None,
        timeout: float,
        progress: Progress,
    ) -> None:
        self._address = Address.parse(url, tls=bool(tls_ca))
        self._timeout, self._progress = timeout, progress
        self._roots = tls_ca.read_bytes() if tls_ca else None
        token = read_token(token_file)
        self._headers = [(b"authorization", b"Bearer " + token)] if token else []
        self._own = threading.local()
        self._noted = self._reached = False
        self.closed = threading.Event()

    def fetch(self, request: Request) -> np.ndarray:
        end = time.monotonic() + self._timeout
        while True:
            try:
                packed = self._call(request, end - time.monotonic())
                self._noted, self._reached = False, True
                return packed
            except flight.FlightUnauthenticatedError as error:
                raise InputError(
                    f"{self._address} refused the token: give the sampler's own as --token-file"
                ) from error
            except (flight.FlightError, pa.ArrowException, OSError) as error:
                self._own.client = None
                self._give_up_or_wait(str(error), end)

    def _give_up_or_wait(self, cause: str, end: float) -> None:
        # A server that is going down breaks handshakes too.
        refused = any(word in cause.lower() for word in ("handshake", "certificate", "peer name"))
        if refused and not self._reached:
            raise InputError(
                f"TLS with {self._address} failed: give --tls-ca the certificate that signed the "
                "sampler's, for that host name; or drop TLS if the sampler has none"
            )
        if time.monotonic() + 2 * _RETRY_SECONDS >= end or self.closed.wait(_RETRY_SECONDS):
            hint = "" if self._address.tls else ", with no TLS"
            raise GembError(
                f"no answer from {self._address} in {self._timeout:g} s: check that the sampler "
                f"serves there{hint}, and run the same command again"
            )
        if not self._noted:
            self._noted = True
            self._progress.note(f"waiting for the sampler at {self._address}")

    def _call(self, request: Request, seconds: float) -> np.ndarray:
        if not getattr(self._own, "client", None):
            # A shared channel would remember its failures, and wait ever longer to reconnect.
            options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
            self._own.client = flight.connect(
                str(self._address), tls_root_certs=self._roots, generic_options=options
            )
        call = flight.FlightCallOptions(timeout=max(seconds, 0.1), headers=self._headers)
        stream = self._own.client.do_get(flight.Ticket(json.dumps(asdict(request))), call)
        size = (stream.schema.metadata or {}).get(b"size")
        if size is None:
            raise InputError(f"{self._address} is not a gemb sampler: check the port")
        packed, at = np.empty(int(size), np.uint8), 0
        for chunk in stream:
            data = np.frombuffer(chunk.data.column(0).buffers()[1], np.uint8, len(chunk.data))
            packed[at : at + len(data)] = data
            at += len(data)
        if at < len(packed):
            raise OSError("the batch was cut short")
        return packed
