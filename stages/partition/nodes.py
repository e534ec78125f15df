"""From the names that the edges have spilled to the graph's numbered nodes and its layout."""

from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import xxhash

from stages.core.graph.layout import Layout
from stages.core.graph.names import NodeNames
from stages.core.planning.budget import default_dim, plan_partitions
from stages.core.planning.rounds import partitions_for
from stages.core.runtime.errors import InputError
from stages.core.runtime.threads import Team
from stages.core.runtime.units import format_size
from stages.partition.node_details import LACKING, NodeDetails
from stages.partition.options import PartitionOptions
from stages.partition.reading import EdgeReader
from stages.partition.type_checks import refuse_unlisted

# A degree, a mark for the ends that it was seen at, and the masks that count both.
_NODE_BYTES = 8
_NEW_NUMBER_BYTES = 4


class Nodes(NamedTuple):
    names: NodeNames
    digest: str
    # For each type, whether its names were given as integers.
    integers: list[bool]


def number_nodes(
    reader: EdgeReader,
    details: NodeDetails | None,
    path: Path,
    team: Team,
    budget: int,
    memory: int,
) -> Nodes:
    """With `--nodes` the names are written twice: a draft, and then by type with its details."""
    numbering, options = reader.numbering, reader.inputs.options
    types, integers = numbering.types, numbering.integers
    first_path = path.with_stem("draft") if details else path
    # Distinct names are copied twice as often as the sort reckons with, and their details again.
    sizes, digest = numbering.assign(first_path, team, budget // 2, reader.progress)
    _check_memory(sum(sizes), _NODE_BYTES + _NEW_NUMBER_BYTES * bool(details), memory)
    if details:
        # What the numbering's threads have freed is of no use to this one.
        pa.default_memory_pool().release_unused()
        draft = NodeNames(first_path, Layout(sizes, 1), types, options.seed)
        details.join(draft, budget // 4)
        if not types.named:
            numbers = details.new_numbers(sum(sizes))
            refuse_unlisted(reader, draft, numbers == LACKING, details.source)
            numbering.renumber(numbers)
            digest += xxhash.xxh3_128_hexdigest(numbers.data)
            integers = integers * len(details.sizes)
        types, sizes = details.types, details.sizes
        details.write(path)
    layout = plan_layout(sizes, types.named, options, memory)
    return Nodes(NodeNames(path, layout, types, options.seed), digest, integers)


def _check_memory(nodes: int, node_bytes: int, memory: int) -> None:
    if (need := node_bytes * nodes) > max(memory, 256 << 20):
        raise InputError(
            f"counting the degrees of {nodes} nodes needs --memory {format_size(need)}"
        )


def plan_layout(
    sizes: tuple[int, ...], named: bool, options: PartitionOptions, memory: int
) -> Layout:
    nodes, cut = sum(sizes), Layout.with_small_types if named else Layout
    if options.partitions:
        if options.partitions > nodes:
            raise InputError(f"--partitions {options.partitions} is more than the {nodes} nodes")
        return cut(sizes, options.partitions)
    partitions = plan_partitions(sizes, options.dim or default_dim(nodes), memory, cut)
    if options.workers and options.workers > 1:
        groups = 2 * options.workers
        if nodes < groups:
            raise InputError(
                f"--workers {options.workers} needs {groups} partitions, which is more than the "
                f"{nodes} nodes: give fewer workers"
            )
        partitions = min(partitions_for(options.workers, partitions), nodes // groups * groups)
    return cut(sizes, partitions)
