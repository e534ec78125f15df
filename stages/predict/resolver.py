from stages.core.runtime.arrays import equal_rows
from stages.predict.encoder import Encoder as Resolver

__all__ = ["Resolver", "equal_rows"]
