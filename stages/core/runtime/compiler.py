"""numba's compiler, without the work that it repeats.

numba optimises every function and makes machine code of it, and then does both again in each
caller. For a kernel that is five calls deep, that is most of the time of a first run.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _LeanLibrary(JITCodeLibrary):
    """Code that counts no references needs only LLVM's one full pipeline."""

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _InnerLibrary(_LeanLibrary):
    """It is only ever linked into a kernel's library, and is optimised there."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        """numba would store a pointer to Python objects in machine code that does not exist."""
        return SimpleNamespace(set_env=lambda _name, _objects: None)


class LeanCompiler(Compiler):
    library_class: type[JITCodeLibrary] = _LeanLibrary

    def compile_extra(self, func: Any) -> Any:
        library = self.library_class(self.state.targetctx.codegen(), func.__qualname__)
        library.enable_object_caching()
        self.state.library = library
        return super().compile_extra(func)


class InnerCompiler(LeanCompiler):
    library_class = _InnerLibrary
