"""A function for each command, and `train`. Their types are in commands.pyi."""

import inspect
from collections.abc import Callable
from typing import Any

from gemb._declared import COMMANDS, bound, declare, keywords_of
from gemb._running import run
from gemb._training import train
from gemb._values import Texts

__all__ = ["train"]


def _predicted_labels(given: dict[str, Any]) -> Any:
    import pyarrow.parquet as pq

    with Texts(given["temp_dir"]) as texts:
        run("predict", {**given, "to": (to := texts.new_file("labels", ".parquet"))})
        return pq.ParquetFile(to).read()


def _function(command: str) -> Callable[..., Any]:
    def function(*arguments: Any, **named: Any) -> Any:
        given = bound(function, *arguments, **named)
        if command == "predict" and given["data"] is not None and given["to"] is None:
            return _predicted_labels(given)
        return run(command, given)

    function.__name__ = function.__qualname__ = command
    function.__doc__ = (inspect.getdoc(COMMANDS[command]) or "").partition("\n\n")[0]
    declare(function, keywords_of(command))
    return function


globals().update({command: _function(command) for command in COMMANDS})
__all__ += COMMANDS
