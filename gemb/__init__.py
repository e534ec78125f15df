"""Embeddings of graphs, and answers from them.

    model = gemb.train(frame, head="user", tail="item", bipartite=True)
    model.predict(head=7, top=20)

`train` and `load` give a `Model`. Each command of the `gemb` program is also a function here,
with its flags as keywords and its JSON as the result.
"""

import sys

if sys.platform != "linux":
    raise ImportError(f"gemb needs Linux, and this is {sys.platform}: use WSL 2 or a container")

from gemb.commands import *  # noqa: F403
from gemb.errors import GateError as GateError
from gemb.errors import GembError as GembError
from gemb.errors import GembWarning as GembWarning
from gemb.errors import InputError as InputError
from gemb.errors import LockedError as LockedError
from gemb.model import Model as Model
from gemb.model import load as load
