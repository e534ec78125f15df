"""What a model's types tell of a file of edges, where each type has its own ids."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from stages.core.graph.graph import Vocabulary
from stages.core.graph.names import rows_in
from stages.core.runtime.errors import InputError
from stages.core.tables.files import open_table
from stages.core.tables.options import TextFormat
from stages.core.tables.words import names_type


def relation_by_header(vocabulary: Vocabulary, file: Path, text: TextFormat) -> str | None:
    """A header like `user,film` tells the relation, if only one joins those two types."""
    types, titles = vocabulary.types, []
    # A pipe cannot be opened twice.
    if not types.named or types.shared_names or not file.is_file():
        return None
    with suppress(InputError):
        titles = open_table(file, replace(text, header=True)).header or []
    named = [any(names_type(title, name) for title in titles) for name in types.names]
    relations, heads, tails = vocabulary.signatures.rows.T
    fitting = relations[np.take(named, heads) & np.take(named, tails) & (heads != tails)]
    return vocabulary.relation_names[fitting[0]].as_py() if len(fitting) == 1 else None


def end_types(vocabulary: Vocabulary, relation: str | None) -> tuple[str, str] | None:
    """The names by which a header like `film,user` tells the head from the tail."""
    types = vocabulary.types
    if not types.named or types.shared_names:
        return None
    rows = vocabulary.signatures.rows
    if relation is not None:
        rows = rows[rows[:, 0] == rows_in(pa.array([relation]), vocabulary.relation_names)]
    return (types.names[rows[0, 1]], types.names[rows[0, 2]]) if len(rows) == 1 else None
