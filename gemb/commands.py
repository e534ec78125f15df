"""A function for each command, and `train`. Their types are in commands.pyi."""

import inspect
from collections.abc import Callable
from typing import Any

from gemb._declared import COMMANDS, bound, declare, keywords_of
from gemb._running import run
from gemb._training import train
from gemb._values import Result

__all__ = ["train"]


def _function(command: str) -> Callable[..., Result]:
    def function(*arguments: Any, **named: Any) -> Result:
        return run(command, bound(function, *arguments, **named))

    function.__name__ = function.__qualname__ = command
    function.__doc__ = (inspect.getdoc(COMMANDS[command]) or "").partition("\n\n")[0]
    declare(function, keywords_of(command))
    return function


globals().update({command: _function(command) for command in COMMANDS})
__all__ += COMMANDS
