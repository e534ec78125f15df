"""What differs between torch's CPU and a CUDA device: pinned memory, streams and graphs."""

import gc
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Wait = Callable[[], None]


class Device:
    """The CPU, where every operation is over when it returns."""

    name = "cpu"

    def count(self) -> int:
        """How many of its kind the host has."""
        return 1

    def pinned(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        return torch.zeros(shape, dtype=dtype, pin_memory=self.name == "cuda")

    def copy_of(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.name, copy=True)

    def zeros_like(self, tensor: Tensor) -> Tensor:
        return torch.zeros_like(tensor, device=self.name)

    def capture(self, step: Callable[[], None]) -> Callable[[], None]:
        """A function that does what `step` does. `step` may be run a few times first."""
        step()
        return step

    def send(self, pairs: Sequence[tuple[Tensor, Tensor]]) -> None:
        """Copy (device, host) pairs, ahead of the compute that is queued next."""
        for target, source in pairs:
            target.copy_(source, non_blocking=True)

    def fetch(self, target: Tensor, source: Tensor) -> Wait:
        """Copy to the host, after the compute that is queued so far."""
        target.copy_(source, non_blocking=True)
        return self.mark()

    def mark(self) -> Wait:
        """A way to wait for all that is queued so far."""
        return lambda: None


class CudaDevice(Device):
    """Compute runs on the current stream, and each direction of copies on a stream of its own.

    It serves one engine.
    """

    name = "cuda"

    def __init__(self) -> None:
        self._upload, self._download = torch.cuda.Stream(), torch.cuda.Stream()
        # One engine's own: a graph that dies frees cuBLAS's workspace of the stream it was made on.
        self._capturing = torch.cuda.Stream()
        # Steps replay one after another and keep nothing, so their graphs can share memory.
        self._pool = torch.cuda.graph_pool_handle()

    def count(self) -> int:
        return torch.cuda.device_count()

    def identity(self) -> str:
        """The same for all processes on this GPU, whichever number each knows it by."""
        return str(torch.cuda.get_device_properties(torch.cuda.current_device()).uuid)

    def free_memory(self) -> int:
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info()[0]

    def capture(self, step: Callable[[], None]) -> Callable[[], None]:
        # Libraries set themselves up on first use, which must happen outside a capture.
        self._capturing.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._capturing):
            for _ in range(3):
                step()
        torch.cuda.synchronize()
        # An earlier graph that was collected in the middle of a capture would break it.
        gc.collect()
        # The trial runs' temporaries would otherwise stay reserved beside the graphs' pool.
        torch.cuda.empty_cache()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self._pool, stream=self._capturing):
            step()
        return graph.replay

    def send(self, pairs: Sequence[tuple[Tensor, Tensor]]) -> None:
        with torch.cuda.stream(self._upload):
            super().send(pairs)
        torch.cuda.current_stream().wait_stream(self._upload)

    def fetch(self, target: Tensor, source: Tensor) -> Wait:
        self._download.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._download):
            return super().fetch(target, source)

    def mark(self) -> Wait:
        return torch.cuda.current_stream().record_event().synchronize
