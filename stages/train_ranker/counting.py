"""Counting the rules over paths, by walks from a sample of each relation's heads."""

from functools import partial

import numpy as np

from stages.core.ranker.evidence.rules import CASES, KEY, Rules, first_rule
from stages.core.ranker.evidence.walk import END, RELATION, RELATION_BITS, Paths, walk
from stages.core.ranker.links import Links
from stages.core.ranker.votes import FULL, Slots, clear_slots, place_of, slot_of
from stages.core.runtime.arrays import places_in_runs, run_starts, sorted_distinct, unpack
from stages.core.runtime.jit import lean_kernel
from stages.core.runtime.job import Progress
from stages.core.runtime.memory import CACHED_ROWS, blocks
from stages.core.runtime.threads import Team
from stages.core.storage.hashing import mix

# The heads of all relations together, and the fewest and the most of each.
_HEADS, _FEWEST_HEADS, _MOST_HEADS = 24_000, 8, 3000
# A head with more edges is not walked from, since a walk would see too few of them.
_MOST_EDGES = 4096
_BLOCK_HEADS, _MOST_HITS = 128, 1 << 14
_MOST_RULES = 1 << 20


def _sample_heads(links: Links, relation_rows: int) -> np.ndarray:
    """For each relation and direction, the heads with the lowest hashes."""
    most = np.clip(_HEADS // relation_rows, _FEWEST_HEADS, _MOST_HEADS)
    nodes = keys = np.zeros(0, np.int64)
    for low, high in blocks(0, len(links.relations), 8 * CACHED_ROWS):
        own = links.first_groups.searchsorted(np.arange(low, high), "right") - 1
        hashes = (mix(own.astype(np.uint64)) >> np.uint64(32)).astype(np.int64)
        is_small = links.degrees(own) <= _MOST_EDGES
        nodes = np.append(nodes, own[is_small])
        keys = np.append(
            keys, (links.relations[low:high].astype(np.int64) << 32 | hashes)[is_small]
        )
        order = keys.argsort(kind="stable")
        kept = order[places_in_runs(unpack(keys[order])[0]) < most]
        nodes, keys = nodes[kept], keys[kept]
    return sorted_distinct(nodes)


@lean_kernel
def _list_hits(
    links: Links, head: int, paths: Paths, slots: Slots, chain: np.ndarray, keys: np.ndarray
) -> int:
    """List the rule of each path that ends at a neighbour, for each relation that leads there."""
    clear_slots(slots)
    count = 0
    for group in range(links.first_groups[head], links.first_groups[head + 1]):
        for node in links.neighbours[links.starts[group] : links.starts[group + 1]]:
            last = slots.counters[slot_of(slots, np.int64(node))]
            if not last[0] or chain[last[0], 0] != links.relations[group]:
                count += 1
                chain[count, 0], chain[count, 1], last[0] = links.relations[group], last[0], count
    walk(links, head, paths)
    count = 0
    for path in range(1, paths.starts[-1]):
        slot = slots.table[place_of(slots, np.int64(paths.steps[path, END]))]
        link = 0 if slot == FULL else slots.counters[slot, 0]
        while link and count < len(keys):
            # No edge is evidence for itself.
            if path >= paths.starts[2] or paths.steps[path, RELATION] != chain[link, 0]:
                keys[count] = paths.types[path] + chain[link, 0]
                count += 1
            link = chain[link, 1]
    return count


@lean_kernel
def _add_cases(
    links: Links, rules: Rules, heads: np.ndarray, paths: Paths, has: np.ndarray, cases: np.ndarray
) -> None:
    """A path is a case of its rules for those relations of which the head has some edge."""
    for head in heads:
        own = links.relations[links.first_groups[head] : links.first_groups[head + 1]]
        for relation in own:
            has[relation] = True
        walk(links, head, paths)
        first = 1
        for stop in range(2, paths.starts[-1] + 1):
            path_type = paths.types[first]
            if stop == paths.starts[-1] or paths.types[stop] != path_type:
                for rule in range(first_rule(rules, path_type), len(cases)):
                    relation = rules.rows[rule, KEY] - path_type
                    if relation >> RELATION_BITS:
                        break
                    cases[rule] += has[relation] * (stop - first)
                first = stop
        for relation in own:
            has[relation] = False


def _merged(parts: list[np.ndarray]) -> np.ndarray:
    """Rows of (key, hits, heads), with each key once."""
    rows = np.concatenate(parts)
    rows = rows.take(rows[:, 0].argsort(), axis=0)
    if not len(firsts := run_starts(rows[:, 0])):
        return rows
    return np.column_stack([rows[firsts, 0], np.add.reduceat(rows[:, 1:], firsts)])


def _hits(links: Links, budgets: list[int], heads: np.ndarray) -> np.ndarray:
    paths, slots, keys = Paths.new(budgets), Slots.new(), np.empty(_MOST_HITS, np.int64)
    chain, parts = np.zeros((_MOST_EDGES + 1, 2), np.int64), []
    for head in heads.tolist():
        count = _list_hits(links, head, paths, slots, chain, keys)
        own, hits = np.unique(keys[:count], return_counts=True)
        parts.append(np.column_stack([own, hits, np.ones_like(hits)]))
    return _merged(parts)


def _most_supported(rows: np.ndarray) -> np.ndarray:
    return rows[np.sort(np.argsort(-rows[:, 2], kind="stable")[:_MOST_RULES])]


def count_rules(
    links: Links, relation_rows: int, budgets: list[int], team: Team, progress: Progress
) -> np.ndarray:
    """The rows of `Rules`. A rule must have held for two heads."""
    if not budgets:
        return np.zeros((0, 3), np.int64)
    heads, found = _sample_heads(links, relation_rows), [np.zeros((0, 3), np.int64)]
    parts = [heads[low:high] for low, high in blocks(0, len(heads), _BLOCK_HEADS)]
    for done, rows in enumerate(team.map(partial(_hits, links, budgets), parts), 1):
        found.append(rows)
        if sum(map(len, found)) > 2 * _MOST_RULES:
            found = [_most_supported(_merged(found))]
        progress.advance("counting rules", done, len(parts), "blocks")
    rows = _merged(found)
    rules = Rules.of(_most_supported(rows[rows[:, 2] > 1]))
    cases = np.zeros((team.size, len(rules.rows)), np.int64)

    def count(member: int) -> None:
        own, has = heads[member :: team.size].copy(), np.zeros(relation_rows, bool)
        _add_cases(links, rules, own, Paths.new(budgets), has, cases[member])

    team.run(count, team.size)
    rules.rows[:, CASES] = cases.sum(axis=0)
    return rules.rows
