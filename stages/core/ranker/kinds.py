"""The kinds of evidence. Their order is part of a stored ranker."""

KINDS = ("links", "paths", "neighbours", "peers", "siblings", "follows", "repeats")
LINKS, PATHS, NEIGHBOURS, PEERS, SIBLINGS, FOLLOWS, REPEATS = range(len(KINDS))
