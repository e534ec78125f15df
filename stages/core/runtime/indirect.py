"""Kernels that are called by address, so that their caller compiles once for all of them."""

from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic


class Interface:
    """The argument types of a family of kernels that return nothing.

    Python takes `address_of(kernel)`, and compiled code then runs `call(address, arguments)`.
    """

    def __init__(self, *argument_types: Any) -> None:
        self._types = argument_types

        def build(context: Any, builder: Any, _signature: Any, values: Any) -> None:
            address, packed = values
            arguments = [builder.extract_value(packed, i) for i in range(len(argument_types))]
            function = ir.FunctionType(
                context.get_value_type(types.none), [each.type for each in arguments]
            )
            builder.call(builder.inttoptr(address, function.as_pointer()), arguments)

        def call(_typing: Any, _address: Any, _arguments: Any) -> Any:
            return types.void(types.int64, types.containers.Tuple(argument_types)), build

        self.call = intrinsic(call)

    def address_of(self, kernel: Any) -> int:
        kernel.compile(self._types)
        return types.CompileResultWAP(kernel.overloads[self._types]).__wrapper_address__()
