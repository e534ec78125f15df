"""The command line: parse flags, call one stage, show its result."""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path

if sys.platform != "linux":
    sys.exit(f"gemb: error: gemb needs Linux, and this is {sys.platform}: use WSL 2 or a container")

# A user's own `stages` may come first on the path, so ours is taken from beside this package.
if "stages" not in sys.modules:
    _spec = PathFinder.find_spec("stages", [str(Path(__file__).parents[1])])
    assert _spec
    sys.modules["stages"] = module_from_spec(_spec)
