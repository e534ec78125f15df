"""A rank's answers to rank 0's requests."""

import numpy as np

from stages.core.runtime.message import Message
from stages.optimize_qn.batches import Batches
from stages.optimize_qn.dave_worker import LocalModel
from stages.optimize_qn.local_rows import LocalRows, Sums, total
from stages.optimize_qn.options import QnOptions

# Up to this many features, the preconditioner also knows how they go together.
MAX_CORRELATED_FEATURES = 1024
_PRODUCTS_WORK = 2e7
_HESSIAN_ROWS_A_WEIGHT = 50


def pack_sums(**parts: Sums) -> Message:
    fields = {name: [part.rows, part.loss] for name, part in parts.items()}
    return Message(fields, {name: part.gradient for name, part in parts.items()})


def unpack_sums(message: Message, name: str) -> Sums:
    """A whole shard is its own overlap, so it is sent once, as `batch`."""
    name = name if name in message.fields else "batch"
    rows, loss = message.fields[name]
    return Sums(rows, loss, message.arrays[name])


class Worker:
    def __init__(self, local: LocalRows, options: QnOptions, rank: int, workers: int) -> None:
        self._local, self._batches = local, Batches(len(local.rows), options, rank)
        self._model: LocalModel | None = None
        self._products_work = _PRODUCTS_WORK / workers
        self._hessian_rows = _HESSIAN_ROWS_A_WEIGHT * local.objective.size / workers
        # This loads the kernels, so that no deadline has to allow for that.
        local.sums(np.zeros(local.objective.size), local.rows[:1])

    def answer(self, request: Message) -> Message:
        task = request.fields["task"]
        if task == "sums":
            return self._sums(request)
        if task == "curvature":
            return self._curvature(request)
        if task == "hessian":
            weights, centres = request.arrays["weights"], request.arrays["centres"]
            hessian = self._local.hessian(weights, centres, self._hessian_rows)
            return Message({"rows": len(self._local.rows)}, {"hessian": hessian})
        if task == "restart":
            self._model = None
            self._model = LocalModel(self._local, request)
            return self._model.first_answer()
        assert self._model
        return self._model.update(request.arrays["point"], request.fields["check"])

    def _sums(self, request: Message) -> Message:
        local, weights = self._local, request.arrays["weights"]
        if request.fields["fraction"] == 1:
            return pack_sums(batch=local.sums(weights, local.rows))
        batch = self._batches.batch(request.fields["number"], request.fields["fraction"])
        back, rest, ahead = (local.sums(weights, rows) for rows in batch[:3])
        whole = total([rest, ahead, back] if batch.back_counts else [rest, ahead])
        return pack_sums(batch=whole, back=back, ahead=ahead)

    def _curvature(self, request: Message) -> Message:
        """With no weights in the request, every row counts as 1, and the classes are counted."""
        local, weights = self._local, request.arrays.get("weights")
        curvatures = np.ones(len(local.rows)) if weights is None else local.curvatures(weights)
        arrays = {"moments": local.moments(curvatures)}
        if weights is None:
            arrays["classes"] = local.class_counts()
        if local.objective.features <= MAX_CORRELATED_FEATURES:
            arrays["products"] = local.products(curvatures, self._products_work)
        return Message({"rows": len(local.rows), "mass": float(curvatures.sum())}, arrays)
