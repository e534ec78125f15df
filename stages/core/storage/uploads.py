"""Putting local drafts into an object store, so that each object is whole or absent."""

import ctypes
import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from stages.core.runtime.errors import GembError
from stages.core.runtime.locations import RemotePath

# S3's parts, as Arrow cuts them.
_PART_BYTES = 10 << 20
# In these an object appears only when its stream is closed.
_ATOMIC = ("s3", "gcs")


def upload(
    drafts: Sequence[Path], paths: Sequence[RemotePath], stale: Sequence[RemotePath]
) -> None:
    """The first is the main object, and the others describe it, as `stale` did the old one.

    The old companions step aside while the main object changes, and return if that fails. So it
    never stands beside another's companions.
    """
    main, *companions = paths
    is_replaced = bool(companions or stale) and main.is_file()
    old = [each for each in (*companions, *stale) if is_replaced and each.is_file()]
    hidden = {each: _hidden(each) for each in companions if is_replaced}
    aside = {each: _hidden(each) for each in old}
    with ExitStack() as undo:
        for draft, path in zip(drafts[1:], companions, strict=True):
            with _sending(draft, hidden.get(path, path), path):
                pass
            undo.callback(_discard, hidden.get(path, path))
        with _sending(drafts[0], main, main):
            for path, place in aside.items():
                _move(path, place)
                undo.callback(_move, place, path)
        undo.pop_all()
    for path, place in hidden.items():
        _move(place, path)
    for place in aside.values():
        _discard(place)


@contextmanager
def _sending(draft: Path, path: RemotePath, shown: RemotePath) -> Iterator[None]:
    """Send the draft, which becomes `path` only if the block succeeds."""
    with shown.request() as (system, _):
        target = path if system.type_name in _ATOMIC else _hidden(path)
        stream = system.open_output_stream(target.arrow_path, compression=None)
        try:
            with draft.open("rb") as source:
                while part := source.read(_PART_BYTES):
                    stream.write(part)
                    # Arrow would otherwise queue the whole file in memory.
                    stream.flush()
            yield
            stream.close()
        except BaseException:
            # Arrow cannot abort an upload, and completes it when the stream is collected.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(stream))
            raise
    if target != path:
        _move(target, path)


def _hidden(path: RemotePath) -> RemotePath:
    return path.parent / f".{path.name}.{secrets.randbits(40)}.draft"


def _move(source: RemotePath, target: RemotePath) -> None:
    with target.request() as (system, key):
        system.move(source.arrow_path, key)


def _discard(path: RemotePath) -> None:
    with suppress(GembError), path.request() as (system, key):
        system.delete_file(key)
