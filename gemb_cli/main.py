"""The `gemb` program: its commands, and the one form that a failure takes."""

import atexit
import gc
import os
import sys
from typing import Annotated, NoReturn

import typer

from gemb_cli.commands import COMMANDS
from gemb_cli.parser import add_command
from gemb_cli.signals import on_stop_signals
from gemb_cli.streams import set_up_streams, write_out
from stages.core.runtime.errors import GembError, InputError, StoppedError, explain, visible
from stages.core.runtime.locations import without_credentials


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"gemb {version('gemb')}")
        raise typer.Exit


def gemb(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Turn a graph, however large, into embeddings and fitted models.

    \b
    Example:
      gemb partition edges.tsv --holdout 0.05 --out graph
      gemb train-embeddings graph --out model
      gemb evaluate model
    """


def _stop(number: int) -> NoReturn:
    raise StoppedError(number)


def _app_for(words: list[str]) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(gemb)
    for command in COMMANDS:
        add_command(app, command, words)
    return app


def _run() -> int:
    words = sys.argv[1:] or ["--help"]
    try:
        with on_stop_signals(_stop):
            try:
                return _app_for(words)(words, prog_name="gemb", standalone_mode=False) or 0
            finally:
                write_out("", end="")
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        path = context.command_path if context else "gemb"
        message = " ".join(map(without_credentials, error.format_message().split(" ")))
        raise InputError(f"{message} (see `{path} --help`)") from error
    except (OSError, MemoryError) as error:
        raise explain(error) from error
    except UnicodeEncodeError as error:
        raise InputError(
            f"{error.object!a} is not text in this locale: rename it, or set LC_ALL=C.UTF-8"
        ) from error


def main() -> None:
    set_up_streams()
    # Our own threads call BLAS, so its pool would only idle. This must precede numpy's import.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Arrow's default allocator holds on to freed memory, which would count against --memory.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # gRPC would log, at length, what gemb reports in one line.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # Imports make many objects and little garbage. Looking for it costs a quarter of start-up.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        sys.exit(_run())
    except GembError as error:
        print("gemb: error:", visible(" ".join(str(error).splitlines())), file=sys.stderr)
        sys.exit(error.exit_code)
