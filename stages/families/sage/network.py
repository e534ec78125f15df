"""GraphSAGE with mean aggregation (Hamilton, Ying and Leskovec, 2017), and its losses."""

from dataclasses import replace

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn import functional

from stages.core.graph.layout import Layout
from stages.core.runtime.feature_rows import Matrix
from stages.core.runtime.message import Message
from stages.core.sampling.requests import Description
from stages.families.common.sparse_features import weighed
from stages.families.sage.labels import Labels
from stages.families.sage.products import mean_matrix, product
from stages.families.sage.settings import Settings


def features_of(arrays: dict[str, np.ndarray], width: int, rows: np.ndarray) -> Matrix:
    """Some rows of a message's features, as float32."""
    values = arrays["features"]
    if "feature-starts" in arrays:
        table = Matrix(arrays["feature-starts"], arrays["feature-columns"], values, width)
    else:
        table = Matrix.of_dense(values)
    table = table.take(rows)
    if "scales" not in arrays:
        return table
    return replace(
        table, values=table.values * arrays["scales"][rows].repeat(np.diff(table.starts))
    )


class Layer(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.own = nn.Linear(inputs, outputs)
        self.others = nn.Linear(inputs, outputs, bias=False)


class Network(nn.Module):
    """A layer for each hop. The last one's output is the embedding, from which `head` scores."""

    units: Tensor
    offset_columns: Tensor
    centres: Tensor

    def __init__(self, description: Description, settings: Settings, labels: Labels | None) -> None:
        super().__init__()
        typical, dim = torch.tensor(description.typical), settings.dim
        offset_columns = description.offset_columns if settings.centred else []
        columns, centres, spreads = torch.tensor(offset_columns).view(-1, 3).T
        typical[columns.long()] = spreads
        self.register_buffer("offset_columns", columns.long(), persistent=False)
        self.register_buffer("centres", centres, persistent=False)
        widths = [len(typical)] + [dim] * (len(description.fanout) - 1)
        self.layers = [Layer(width, dim) for width in widths]
        self.stack = nn.ModuleList(self.layers)
        self.head = nn.Linear(dim, labels.target.width) if labels else None
        units = torch.where(typical > 0, torch.tensor(description.rarity or [1.0]) / typical, 0)
        self.register_buffer("units", units, persistent=False)
        self._scaling = {"feature-scales": units.numpy()}
        if len(centres):
            all_centres = torch.zeros_like(units).index_copy(0, self.offset_columns, centres)
            self._scaling["feature-centres"] = all_centres.numpy()
        self._settings, self._labels = settings, labels
        self._layout = Layout.of(description.vocabulary)
        self._floats = torch.empty(0)

    def named_arrays(self) -> dict[str, np.ndarray]:
        """The weights as a MODEL stores them. Inputs are rows, and intercepts come last."""

        def table(linear: nn.Linear) -> Tensor:
            weights = linear.weight.T
            return weights if linear.bias is None else torch.vstack([weights, linear.bias])

        tensors = {}
        for depth, layer in enumerate(self.layers):
            tensors[f"layer-{depth}-own"] = table(layer.own)
            tensors[f"layer-{depth}-neighbours"] = table(layer.others)
        if self.head:
            tensors["classifier"] = table(self.head)
        return self._scaling | {key: each.detach().cpu().numpy() for key, each in tensors.items()}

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
        arrays, settings = batch.arrays, self._settings
        *inner, outer = arrays["counts"].tolist()
        # Each layer computes fewer nodes than it reads.
        first, *others = (
            mean_matrix(arrays["starts"][: count + 1], arrays["sources"], read)
            for count, read in zip(inner[::-1], [outer, *inner[:0:-1]], strict=True)
        )
        first_layer = self._sparse_layer if settings.unit_rows else self._dense_layer
        sums = first_layer(batch, first).float()
        for layer, means in zip(self.layers[1:], others, strict=True):
            table, count = self._dropped(sums.relu()), means.shape[0]
            added = layer.own(table[:count]) + layer.others(product(means, table))
            sums = added.float() + (sums[:count] + product(means, sums) if settings.skips else 0)
        return sums

    def _dropped(self, values: Tensor) -> Tensor:
        """Dropout. Drawing takes most of its time, so each 64 random bits decide four values."""
        if not (share := self._settings.dropout) or not self.training:
            return values
        words = torch.empty(values.numel() // 4 + 1, dtype=torch.int64, device=values.device)
        draws = words.random_(-(2**63), None).view(torch.int16)[: values.numel()]
        return values * ((draws.view(values.shape) >= round((share - 0.5) * 2**16)) / (1 - share))

    def _dense_layer(self, batch: Message, means: csr_array) -> Tensor:
        """It also brings the features to a common size."""
        table, layer, count = self.features(batch), self.layers[0], means.shape[0]
        own = functional.linear(table[:count], layer.own.weight * self.units, layer.own.bias)
        return own + functional.linear(product(means, table), layer.others.weight * self.units)

    def _sparse_layer(self, batch: Message, means: csr_array) -> Tensor:
        """The product goes before the mean, which would fill the rows."""
        arrays, layer = batch.arrays, self.layers[0]
        given = features_of(arrays, len(self.units), np.arange(len(arrays["nodes"])))
        rows = weighed(given, *self._scaling.values())
        rows.data = self._dropped(torch.from_numpy(rows.data)).numpy()
        own = product(rows[: means.shape[0]], layer.own.weight.T) + layer.own.bias
        return own + product(means, product(rows, layer.others.weight.T))

    def scores(self, batch: Message) -> Tensor:
        assert self.head
        return self.head(self(batch)).float()

    def loss(self, batch: Message) -> Tensor:
        if not (labels := self._labels):
            return self._link_loss(batch)
        scores, rows = self.scores(batch), self.on_device(labels.truth(batch))
        if labels.target.kind == "numbers":
            return functional.mse_loss(scores, rows) / 2
        if labels.target.kind == "lists":
            total = functional.binary_cross_entropy_with_logits(scores, rows, reduction="sum")
            return total / len(rows)
        return functional.cross_entropy(
            scores, rows, label_smoothing=self._settings.label_smoothing
        )

    def _link_loss(self, batch: Message) -> Tensor:
        embeddings, targets = self(batch), self.on_device(batch.arrays["targets"]).long()
        # Each end of a link must pick the other among the batch's seeds of that one's type.
        answers = targets.view(-1, 2).flip(1).flatten()
        scores = (embeddings[targets] @ embeddings.T).float()
        types = self.on_device(self._layout.type_of(batch.arrays["nodes"][: len(embeddings)]))
        barred = (types[answers][:, None] != types).scatter_(1, targets[:, None], True)
        return functional.cross_entropy(scores.masked_fill(barred, -torch.inf), answers)
