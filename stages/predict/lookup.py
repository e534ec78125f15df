import numpy as np
import pyarrow as pa

from stages.core.graph.model import Model
from stages.core.graph.resolver import Resolver


def type_number(model: Model, name: str) -> int:
    return Resolver(model).type_number(name)


def find_nodes(model: Model, names: pa.Array, type: str | None = None) -> np.ndarray:
    return Resolver(model).find(names, type)
