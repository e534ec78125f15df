"""Prints commands.pyi, from which editors and mypy learn the keywords: run `make stubs`."""

import inspect
import re
from dataclasses import replace

from gemb._declared import COMMANDS, Keywords, keywords_of
from gemb._training import KEYWORDS
from gemb.model import EMBED_KEYWORDS, EVALUATE_KEYWORDS, PREDICT_KEYWORDS
from stages.core.runtime.options import Flag

_TOP = """# `make stubs` writes this file, from the declarations of the options.

from typing import TypedDict, overload

import pyarrow as pa  # type: ignore[import-untyped, unused-ignore]

from gemb._values import Location, Name, Repeated, Result, Spec, Table
from gemb.model import Model
"""
_BY_METAVAR = {
    "NODE": "Name",
    "R": "Name",
    "SPEC": "Spec",
    "K,K": "Spec",
    "TIME": "str",
    "SIZE": "str",
}


def _hint(flag: Flag) -> str:
    option = flag.option
    if option.is_table:
        hint = "Table"
    elif flag.kind.__name__ == "Path" or re.search("FILE|DIR", option.metavar):
        hint = "Location"
    elif option.parse and "|" in option.metavar:
        hint = "str | float"
    else:
        hint = _BY_METAVAR.get(option.metavar, flag.kind.__name__)
    hint = f"Repeated[{hint}]" if flag.is_repeated else hint
    return hint if flag.default is inspect.Parameter.empty else f"{hint} | None"


def _function(name: str, keywords: Keywords, result: str) -> str:
    def listed(are_arguments: bool) -> list[str]:
        return [
            f"{keyword}: {_hint(flag)}"
            + ("" if flag.default is inspect.Parameter.empty else " = ...")
            for keyword, flag in keywords.items()
            if flag.option.is_argument == are_arguments
        ]

    return f"def {name}({', '.join([*listed(True), '*', *listed(False)])}) -> {result}: ..."


def _command(name: str) -> str:
    usual = _function(name, keywords_of(name), "Result")
    if name != "predict":
        return usual
    labels = keywords_of(name, but="to")
    labels["data"] = replace(labels["data"], default=inspect.Parameter.empty)
    return "\n".join(["@overload", _function(name, labels, "pa.Table"), "@overload", usual])


def _typed_dict(name: str, keywords: Keywords) -> str:
    lines = [f"    {keyword}: {_hint(flag)}" for keyword, flag in keywords.items()]
    return "\n".join([f"class {name}(TypedDict, total=False):", *lines, ""])


def stubs() -> str:
    beside_edges = {name: flag for name, flag in EMBED_KEYWORDS.items() if name != "edges"}
    return "\n".join(
        [
            _TOP,
            f"__all__ = {sorted(['train', *COMMANDS])}\n",
            _typed_dict("PredictKeywords", PREDICT_KEYWORDS),
            _typed_dict("EmbedKeywords", beside_edges),
            _typed_dict("EvaluateKeywords", EVALUATE_KEYWORDS),
            _function("train", KEYWORDS, "Model"),
            *map(_command, COMMANDS),
        ]
    )


if __name__ == "__main__":
    print(stubs())
