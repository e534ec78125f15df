"""The faults that only a graph with named types can show."""

import numpy as np

from stages.core.graph.names import NodeNames
from stages.core.runtime.errors import InputError, clip
from stages.partition.overlap import SharedNodes
from stages.partition.reading import EdgeReader


def refuse_unlisted(reader: EdgeReader, draft: NodeNames, lacking: np.ndarray, source: str) -> None:
    """`lacking` masks the draft's nodes that `--nodes` has no row for. None may have an edge."""
    for block in reader.blocks if lacking.any() else ():
        ends = reader.numbering.numbers(block.mentions[0]).reshape(2, -1).T
        if not (at_fault := np.argwhere(lacking[ends])).size:
            continue
        assert block.place
        (row, end), place = at_fault[0], block.place
        name = draft.take(ends[row, end : end + 1])[0]
        count, first = int(lacking.sum()), reader.samples[0]
        others = f" and {count - 1} more" if count > 1 else ""
        remedy = "add a row for each node, in the letter case and Unicode form of the edges"
        remedy += ", or choose their column with --node-columns"
        if block.first_row and not row and lacking[ends[0]].all():
            remedy += ", or give --header if this line names the columns"
        elif first.is_triple_by_position and lacking[ends[:, end]].all():
            remedy += ", or give --columns head,tail,relation or the like, if that is their order"
        raise InputError(
            f"{place.file}, {place.unit} {reader.scratch.get(place.numbers)[row]}: {source} lacks "
            f"the node {clip(name)}{others}: {remedy}"
        )


def refuse_lone_files(reader: EdgeReader, shared: SharedNodes) -> None:
    """Files that have a type in common but none of its nodes are not joined by it."""
    training = [each for each in reader.inputs.sources.edges if each.split == "train"]
    for node_type in reader.numbering.types.names:
        sharing = {
            each.edge_type: each
            for each in training
            if each.edge_type and node_type in each.edge_type.ends
        }
        for key, source in reversed(sharing.items()) if len(sharing) > 1 else ():
            is_confirmed = any(each.columns for each in sharing.values())
            if (key, node_type) not in shared.sharing and not is_confirmed:
                raise InputError(
                    source.advice(
                        f"{source.given[0]} shares no {clip(node_type)} with the other files: "
                        "spell ids as they do, or confirm its columns, like --columns head,tail"
                    )
                )
