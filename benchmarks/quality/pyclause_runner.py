"""PyClause learns rules with AnyBURL, and ranks the test edges with them.

Usage: pyclause_runner.py TRAIN VALID TEST SECONDS LONGEST_PATH FOLDER. The last line is its result.
"""

import json
import os
import sys
import time
from pathlib import Path

from c_clause import Loader, RankingHandler
from clause import Learner, Options

if __name__ == "__main__":
    train, valid, test, seconds, longest, folder = sys.argv[1:]
    options, rules, started = Options(), str(Path(folder, "rules.txt")), time.monotonic()
    options.set("learner.mode", "anyburl")
    options.set("learner.anyburl.time", int(seconds))
    options.set("learner.anyburl.raw.MAX_LENGTH_CYCLIC", int(longest))
    options.set("learner.anyburl.raw.WORKER_THREADS", len(os.sched_getaffinity(0)))
    Learner(options=options.get("learner")).learn_rules(path_data=train, path_output=rules)
    learnt = time.monotonic()
    loader = Loader(options=options.get("loader"))
    loader.load_data(data=train, filter=valid, target=test)
    loader.load_rules(rules=rules)
    handler = RankingHandler(options=options.get("ranking_handler"))
    handler.calculate_ranking(loader=loader)
    ranked = time.monotonic()

    edges = [line.split("\t") for line in Path(test).read_text().splitlines()]
    queries = [("tail", r, h, t) for h, r, t in edges] + [("head", r, t, h) for h, r, t in edges]
    lists = {end: handler.get_ranking(direction=end, as_string=True) for end in ("head", "tail")}
    answers, total = set(queries), 0.0
    for *query, answer in queries:
        found = lists[query[0]].get(query[1], {}).get(query[2], [])
        nodes = [node for node, _ in found if node == answer or (*query, node) not in answers]
        total += 1 / (1 + nodes.index(answer)) if answer in nodes else 0
    times = {"learn_seconds": learnt - started, "rank_seconds": ranked - learnt}
    print(json.dumps({"mrr": total / len(queries), **times}))
