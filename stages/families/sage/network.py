"""GraphSAGE with mean aggregation (Hamilton, Ying and Leskovec, 2017), and its two losses."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from stages.core.graph.layout import Layout
from stages.core.runtime.message import Message
from stages.core.sampling.requests import Description


def neighbour_means(table: Tensor, starts: Tensor, sources: Tensor) -> Tensor:
    """A node with no neighbour gets zeros."""
    return functional.embedding_bag(sources, table, starts, mode="mean", include_last_offset=True)


class Layer(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.own = nn.Linear(inputs, outputs)
        self.others = nn.Linear(inputs, outputs, bias=False)


class Network(nn.Module):
    """A layer for each hop. The last one's output is the embedding, which `head` classifies."""

    units: Tensor
    offset_columns: Tensor
    centres: Tensor

    def __init__(self, description: Description, dim: int, dropout: float) -> None:
        super().__init__()
        typical = torch.tensor(description.typical)
        columns, centres, spreads = torch.tensor(description.offset_columns).view(-1, 3).T
        typical[columns.long()] = spreads
        self.register_buffer("offset_columns", columns.long(), persistent=False)
        self.register_buffer("centres", centres, persistent=False)
        widths = [len(typical)] + [dim] * (len(description.fanout) - 1)
        self.layers = [Layer(width, dim) for width in widths]
        self.stack = nn.ModuleList(self.layers)
        self.head = nn.Linear(dim, len(description.classes)) if description.classes else None
        self.register_buffer("units", torch.where(typical > 0, 1 / typical, 0), persistent=False)
        self._dropout, self._layout = dropout, Layout.of(description.vocabulary)
        self._floats = torch.empty(0)

    def named_arrays(self) -> dict[str, np.ndarray]:
        """The weights as a MODEL stores them. Inputs are rows, and intercepts come last."""

        def table(linear: nn.Linear) -> Tensor:
            weights = linear.weight.T
            return weights if linear.bias is None else torch.vstack([weights, linear.bias])

        tensors = {"feature-scales": self.units}
        if len(self.centres):
            zeros = torch.zeros_like(self.units)
            tensors["feature-centres"] = zeros.index_copy(0, self.offset_columns, self.centres)
        for depth, layer in enumerate(self.layers):
            tensors[f"layer-{depth}-own"] = table(layer.own)
            tensors[f"layer-{depth}-neighbours"] = table(layer.others)
        if self.head:
            tensors["classifier"] = table(self.head)
        return {key: tensor.detach().cpu().numpy() for key, tensor in tensors.items()}

    def on_device(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.units.device, non_blocking=True)

    def features(self, batch: Message) -> Tensor:
        """The table lasts until the next call. Offset columns are centred in fp32, but for 0s."""
        table = self._dequantized(batch)
        if not len(self.centres):
            return table
        values = table[:, self.offset_columns]
        return table.index_copy(1, self.offset_columns, (values - self.centres) * (values != 0))

    def _dequantized(self, batch: Message) -> Tensor:
        """Only the quantized bytes go to the device."""
        values = self.on_device(batch.arrays["features"])
        if "scales" not in batch.arrays:
            return values
        if self._floats.numel() < values.numel():
            self._floats = torch.empty(values.numel() * 9 // 8, device=values.device)
        floats = self._floats[: values.numel()].view(values.shape)
        return floats.copy_(values).mul_(self.on_device(batch.arrays["scales"])[:, None])

    def forward(self, batch: Message) -> Tensor:
        """The seeds' embeddings."""
        arrays, table = batch.arrays, self.features(batch)
        starts, sources = self.on_device(arrays["starts"]), self.on_device(arrays["sources"])
        counts = arrays["counts"][-2::-1].tolist()
        for depth, (layer, count) in enumerate(zip(self.layers, counts, strict=True)):
            means = neighbour_means(table, starts[: count + 1], sources[: arrays["starts"][count]])
            # The first layer also brings the features to a common size.
            units = 1 if depth else self.units
            own = functional.linear(table[:count], layer.own.weight * units, layer.own.bias)
            table = own + functional.linear(means, layer.others.weight * units)
            if depth + 1 < len(self.layers):
                table = functional.dropout(table.relu(), self._dropout)
            table = table.float()
        return table

    def loss(self, batch: Message) -> Tensor:
        embeddings, targets = self(batch), self.on_device(batch.arrays["targets"]).long()
        if self.head:
            return functional.cross_entropy(self.head(embeddings).float(), targets)
        # Each end of a link must pick the other among the batch's seeds of that one's type.
        answers = targets.view(-1, 2).flip(1).flatten()
        scores = (embeddings[targets] @ embeddings.T).float()
        types = self.on_device(self._layout.type_of(batch.arrays["nodes"][: len(embeddings)]))
        barred = (types[answers][:, None] != types).scatter_(1, targets[:, None], True)
        return functional.cross_entropy(scores.masked_fill(barred, -torch.inf), answers)
