"""What the text of a path stands for: a local file, an object in a store, or standard output.

`gemb --help` imports this module, so Arrow is imported only for a request.
"""

import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PosixPath, PurePosixPath
from typing import Any, cast
from urllib.parse import quote, unquote

from stages.core.runtime.errors import GembError, InputError

_SCHEMES = ("s3", "gs", "gcs", "abfs", "abfss", "hdfs", "viewfs")
# A secret key is often pasted with its slashes as they are. A port is no secret.
_ADDRESS = re.compile(
    r"(?P<scheme>(?P<s3>[sS]3)|[A-Za-z][A-Za-z0-9+]+)://"
    r"(?:(?P<user>[^/:@?]*):(?P<secret>(?(s3)|(?!\d+[/?]))[^@]*(?:@[^/@?]*)*)@)?"
    r"(?P<host>[^/?]*)(?P<key>[^?]*)(?:\?(?P<query>.*))?",
    re.DOTALL,
)
# What Python's `Path` makes of an address.
_ONE_SLASH = re.compile(rf"({'|'.join(_SCHEMES)}|https?):/(?!/)")
# Any other option may be a credential, as the parts of Azure's signatures are.
_PUBLIC_OPTION = re.compile(r"(endpoint_override|scheme|region)=((?!%40)[^@])*")
_SECRET_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_REMEDIES = {
    r"ACCESS_DENIED|ACCESS_KEY|SIGNATURE|status 40[13]": "check the credentials and their rights",
    r"NO_SUCH|does not exist": "check the address",
    r"PermanentRedirect|status 301": "end the address with ?region=REGION",
}
# The flags' addresses as they were given, under their texts without credentials.
_given: dict[str, str] = {}


@dataclass(frozen=True)
class Bucket:
    """An address without its key. Only `uri` and `secrets` hold credentials."""

    name: str
    options: str
    uri: str = field(compare=False, repr=False)
    secrets: tuple[str, ...] = field(compare=False, repr=False)

    @classmethod
    def of(cls, address: re.Match[str]) -> "Bucket":
        scheme, user, host = address["scheme"].lower(), address["user"], address["host"]
        options = [each for each in (address["query"] or "").split("&") if each]
        public = [each for each in options if _PUBLIC_OPTION.fullmatch(each)]
        secrets = [each.partition("=")[2] for each in options if each not in public]
        name, uri = f"{scheme}://{host}", f"{scheme}://{host}/"
        if user is not None:
            secrets += [user, address["secret"], secret := quote(address["secret"], safe="%")]
            uri = f"{scheme}://{user}:{secret}@{host}/"
            # Azure's addresses have the container in the user's place.
            name = f"{scheme}://{user}@{host}" if user and scheme.startswith("abfs") else name
        return cls(name, _query(public), uri + _query(options), tuple(secrets))

    @cached_property
    def opened(self) -> tuple[Any, str]:
        """Arrow's file system, and the bucket's path in it."""
        from pyarrow.fs import FileSystem

        try:
            return FileSystem.from_uri(self.uri)
        except (ValueError, NotImplementedError) as error:
            raise InputError(
                f"{self.name}: {self._cause(error)}: correct the address or its options"
            ) from None

    def fault(self, where: str, error: Exception) -> GembError:
        """What to say of a failed request. It is no OSError, which readers take for damage."""
        cause = self._cause(error)
        for sign, remedy in _REMEDIES.items():
            if re.search(sign, cause):
                return InputError(f"{where}: {cause}: {remedy}")
        return GembError(
            f"{where}: {cause}: check the endpoint and the network, and run the same command again"
        )

    def _cause(self, error: Exception) -> str:
        """Arrow and servers may quote what they were sent."""
        text = str(error).replace(self.uri, self.name)
        secrets = [*self.secrets, *map(unquote, self.secrets), *map(os.getenv, _SECRET_VARIABLES)]
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
        return re.sub(r"^When .*?': (?=AWS Error)", "", text).rstrip(". ")


def _query(options: list[str]) -> str:
    return "?" + "&".join(options) if options else ""


@dataclass(frozen=True)
class RemotePath:
    """An object or a prefix, with as much of `Path` as gemb uses. Its text holds no credential.

    It has no `__fspath__`, so that no code can take it for a local file.
    """

    bucket: Bucket
    key: PurePosixPath

    def __str__(self) -> str:
        return f"{self.bucket.name}{self.key}{self.bucket.options}"

    def __truediv__(self, name: str | PurePosixPath) -> "RemotePath":
        return replace(self, key=self.key / name)

    @property
    def name(self) -> str:
        return self.key.name

    @property
    def stem(self) -> str:
        return self.key.stem

    @property
    def suffix(self) -> str:
        return self.key.suffix

    @property
    def parent(self) -> "RemotePath":
        return replace(self, key=self.key.parent)

    def with_suffix(self, suffix: str) -> "RemotePath":
        return replace(self, key=self.key.with_suffix(suffix))

    def relative_to(self, prefix: "RemotePath") -> PurePosixPath:
        return self.key.relative_to(prefix.key)

    @property
    def arrow_path(self) -> str:
        return posixpath.join(self.bucket.opened[1], *self.key.parts[1:])

    @contextmanager
    def request(self, place: str = "") -> Iterator[tuple[Any, str]]:
        """Yield Arrow's file system and the path in it, and explain a failure."""
        try:
            yield self.bucket.opened[0], self.arrow_path
        except (OSError, ValueError, NotImplementedError) as error:
            raise self.bucket.fault(f"{self}{place}", error) from None

    @cached_property
    def info(self) -> Any:
        with self.request() as (system, path):
            return system.get_file_info(path)

    def exists(self) -> bool:
        return self.info.type.name != "NotFound"

    def is_file(self) -> bool:
        return self.info.is_file

    def is_dir(self) -> bool:
        return self.info.type.name == "Directory"

    def stat(self) -> os.stat_result:
        """Only the size is filled in."""
        return os.stat_result((0, 0, 0, 0, 0, 0, self.info.size or 0, 0, 0, 0))

    def version(self) -> str:
        """The store's marks of the content. A time may have only whole seconds."""
        with self.request() as (system, path), system.open_input_file(path) as file:
            return version_of(file) or str(self.info.mtime_ns)

    def files(self) -> list["RemotePath"]:
        """All objects under this prefix, in the order of their keys."""
        from pyarrow.fs import FileSelector

        found = []
        with self.request() as (system, path):
            for info in system.get_file_info(FileSelector(path, recursive=True)):
                if info.is_file:
                    found.append(file := self / posixpath.relpath(info.path, path))
                    # The listing spares a request for each object.
                    vars(file)["info"] = info
        return sorted(found, key=lambda file: file.key)

    def open(self, mode: str = "rb") -> Any:
        from stages.core.runtime.downloads import open_object

        assert mode == "rb", "an upload goes through a draft"
        return open_object(self)

    def read_bytes(self) -> bytes:
        with self.open() as stream:
            return stream.read()


def version_of(file: Any) -> str:
    marks = {name.lower(): value.decode() for name, value in file.metadata().items()}
    return " ".join(marks[name] for name in ("etag", "versionid", "generation") if name in marks)


class _Spelt(PosixPath):
    """A path whose text is kept as it was given."""

    text = ""

    def __str__(self) -> str:
        return self.text or super().__str__()


class StandardOutput(_Spelt):
    """`--to -`. Its suffix tells the format."""

    def open(self, *_: Any, **__: Any) -> Any:
        return os.fdopen(1, "wb", closefd=False)


def standard_output(suffix: str) -> Path:
    path = StandardOutput("-" + suffix)
    path.text = "-"
    return path


def user_path(text: str | Path) -> Path:
    """The path in a flag's value, or the address, which then stands in for a `Path`."""
    if not isinstance(text, str):
        return text
    if cut := _ONE_SLASH.match(text):
        raise InputError(
            f"an address starts with {cut[1]}:// and has two slashes: in Python give it as text, "
            "and not as a Path"
        )
    if not (address := _ADDRESS.fullmatch(_given.get(text, text))):
        # In TYPE=ADDRESS, `Path` would make one slash of two.
        if "://" not in text:
            return Path(text)
        path = _Spelt(text)
        path.text = text
        return path
    scheme = address["scheme"].lower()
    if scheme == "file" and address["host"] in ("", "localhost"):
        return Path(unquote(address["key"], errors="surrogateescape"))
    if scheme not in _SCHEMES:
        raise InputError(
            f"{without_credentials(text)} is a URL that gemb cannot open: give a path, or an "
            "address with s3://, gs://, abfs://, hdfs:// or file:///, or pipe the text (curl) "
            "with - as the path"
        )
    return cast(Path, RemotePath(Bucket.of(address), PurePosixPath("/", address["key"][1:])))


def local_path(text: str | Path, name: str) -> Path:
    """The path of an artifact, or of another file that no store can hold. `name` is its flag."""
    address = _ADDRESS.match(str(text))
    if address and address["scheme"].lower() != "file":
        raise InputError(
            f"{name} is {without_credentials(str(text))}, but artifacts and working files stay on "
            "a local or shared disk: give a path there (only tables and --to take an address)"
        )
    return user_path(text)


def without_credentials(text: str) -> str:
    """A text that ends in an address, fit to be shown."""

    def shown(address: re.Match[str]) -> str:
        bucket = Bucket.of(address)
        return bucket.name + address["key"] + bucket.options

    return _ADDRESS.sub(shown, text)


def hide_credentials(text: str) -> str:
    """A flag's text without credentials, which `user_path` alone can find again."""
    if address := _ADDRESS.search(text):
        _given[without_credentials(address[0])] = address[0]
    return without_credentials(text)
