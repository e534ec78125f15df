"""Calling a command, in a process of its own.

There it may own the signals, the thread pools and MPI, its `memory` covers the whole process, and
its `stages` package cannot meet another. The caller's process is left as it was.
"""

import json
import os
import re
import site
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import IO, Any

from gemb._declared import ROOT, keywords_of
from gemb._values import Result, Texts, is_address
from gemb.errors import GateError, InputError, error_of, warn_caller

_ERROR, _QUIET_WARNING = "gemb: error: ", "gemb: warning: "
_TYPED_EDGES = re.compile(r"[^=/]+:[^=]+:[^=]+=")


def run(command: str, given: dict[str, Any]) -> Result:
    """Run a command with those keywords of `given` that it has."""
    if str(given.get("to")) == "-":
        raise InputError("`to` cannot be `-` in Python: give a file, or ask a Model for a table")
    warnings: list[str] = []
    with Texts(given.get("temp_dir")) as texts:
        exit_code, result, message = _wait_for(_words(command, given, texts), texts, warnings)
    if "warnings" in result:
        result["warnings"] = [texts.restore(each) for each in result["warnings"]]
    warn_caller(warnings)
    if exit_code:
        error = error_of(message, exit_code)
        if isinstance(error, GateError):
            error.result = result
        raise error
    return result


def _words(command: str, given: dict[str, Any], texts: Texts) -> list[str]:
    flags, arguments = ["--json"], []
    keywords = keywords_of(command)
    given = texts.with_files(keywords, given)
    for keyword, flag in keywords.items():
        if (value := given.get(keyword)) is None:
            continue
        name = keyword.rstrip("_").replace("_", "-")
        if flag.kind is bool:
            flags += [f"--{name}"] if value else [] if flag.default is False else [f"--no-{name}"]
            continue
        for text in texts.spell(keyword, value, flag.is_repeated):
            if flag.option.is_argument and not _is_typed_edges(keyword, text):
                arguments.append(text)
            else:
                flags.append(f"--{name}={text}")
    return [command.replace("_", "-"), *flags, "--", *arguments]


def _is_typed_edges(name: str, text: str) -> bool:
    """`partition` has both EDGES and `--edges`, which are one parameter here."""
    if name != "edges" or is_address(text):
        return False
    return bool(_TYPED_EDGES.match(text)) and not Path(text).exists()


def _wait_for(words: list[str], texts: Texts, warnings: list[str]) -> tuple[int, Result, str]:
    """The exit code, the result if one was printed, and what went wrong.

    The warnings of a quiet run are added to `warnings`. Any other shows them among its progress.
    """
    with (
        tempfile.TemporaryFile() as printed,
        subprocess.Popen(
            [sys.executable, "-P", "-m", "gemb_cli.child", *words],
            stdin=subprocess.DEVNULL,
            stdout=printed,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            env=_environment(),
            # Ctrl-C is for the caller's main thread, and must not end the work of another.
            start_new_session=True,
        ) as process,
    ):
        try:
            assert process.stderr
            message = _relay(process.stderr, texts, warnings)
            exit_code = process.wait()
        except BaseException:
            _stop(process)
            raise
        printed.seek(0)
        result = json.loads(printed.read().strip().rpartition(b"\n")[2] or "{}")
    if exit_code < 0:
        message = f"killed by signal {-exit_code}: if memory ran out, give a lower `memory`"
    return exit_code if exit_code >= 0 else 128 - exit_code, result, message


def _environment() -> dict[str, str]:
    environment = {**os.environ, "PYTHONIOENCODING": "utf-8"}
    # The caller may have found gemb by a change to sys.path.
    if str(ROOT) not in site.getsitepackages():
        paths = [str(ROOT), environment.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    return environment


def _relay(lines: IO[str], texts: Texts, warnings: list[str]) -> str:
    """Show the progress where a notebook can see it. Returns the error, or else the last line."""
    line = ""
    for line in lines:
        if line.startswith(_ERROR):
            lines.read()
            return texts.restore_error(line.removeprefix(_ERROR).strip())
        line = texts.restore(line)
        if line.startswith(_QUIET_WARNING):
            warnings.append(line.removeprefix(_QUIET_WARNING).strip())
        else:
            print(line, end="", file=sys.stderr, flush=True)
    return line.strip()


def _stop(process: subprocess.Popen[str]) -> None:
    """The first interrupt waits for a checkpoint, and a second does not."""
    try:
        process.terminate()
        process.communicate()
    finally:
        process.kill()
        process.wait()
