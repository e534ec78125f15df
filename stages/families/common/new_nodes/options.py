"""The options of the commands that read new nodes' edges."""

from typing import Annotated

from stages.core.runtime.options import Option

NewTimeFormat = Annotated[
    str | None, Option("How the new edges write their times, like %d/%m/%Y, s or ms.", "FORMAT")
]
