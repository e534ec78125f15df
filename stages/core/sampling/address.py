"""Where a sampler is served, and the token that admits a trainer."""

import ipaddress
import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from stages.core.runtime.errors import InputError, clip

MPI_URL = "mpi://"
TOKEN_VARIABLE = "GEMB_TOKEN"


def is_url(text: str) -> bool:
    return "://" in text


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    tls: bool

    @classmethod
    def parse(cls, url: str, tls: bool) -> "Address":
        try:
            parts = urlsplit(url)
            sound = parts.scheme in ("grpc", "grpc+tls") and parts.path in ("", "/")
            if sound and parts.port is not None and not parts.username:
                host = "127.0.0.1" if parts.hostname in (None, "localhost") else str(parts.hostname)
                return cls(host, parts.port, tls or parts.scheme == "grpc+tls")
        except ValueError:
            pass
        raise InputError(f"{clip(url)} is not an address: write grpc://HOST:PORT, or {MPI_URL}")

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return False

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'grpc+tls' if self.tls else 'grpc'}://{host}:{self.port}"


def read_token(path: Path | None) -> bytes | None:
    """The token in the file, or else in the environment."""
    if not path and not os.environ.get(TOKEN_VARIABLE):
        return None
    token = path.read_bytes() if path else os.environb[TOKEN_VARIABLE.encode()]
    if not re.fullmatch(rb"[ -~]{1,1024}", token := token.removeprefix(b"\xef\xbb\xbf").strip()):
        raise InputError(
            f"{path or TOKEN_VARIABLE} must hold a token: one line of up to 1,024 ASCII characters"
        )
    return token
