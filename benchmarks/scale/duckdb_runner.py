"""DuckDB numbers the nodes, joins them to the edges and sorts those by bucket.

Usage: duckdb_runner.py EDGES PARTITIONS MEMORY FOLDER. It holds nothing out, shuffles no bucket
and counts no degrees, all of which gemb does too.
"""

import sys
from pathlib import Path

import duckdb

if __name__ == "__main__":
    edges, partitions, memory, folder = (
        sys.argv[1],
        int(sys.argv[2]),
        sys.argv[3],
        Path(sys.argv[4]),
    )
    settings = {"temp_directory": str(folder), "preserve_insertion_order": False}
    database = duckdb.connect(config={"memory_limit": f"{memory}iB", **settings})
    database.read_parquet(edges).create_view("edges")
    database.execute(
        """CREATE TABLE nodes AS SELECT id, (row_number() OVER () - 1)::INTEGER AS node
        FROM (SELECT head AS id FROM edges UNION SELECT tail FROM edges)"""
    )
    database.table("nodes").write_parquet(str(folder / "nodes.parquet"), compression="uncompressed")
    database.sql(
        f"""SELECT heads.node AS head, tails.node AS tail
        FROM edges
        JOIN nodes heads ON edges.head = heads.id JOIN nodes tails ON edges.tail = tails.id
        ORDER BY (heads.node % {partitions} * {partitions} + tails.node % {partitions})::SMALLINT"""
    ).write_parquet(str(folder / "edges.parquet"), compression="uncompressed")
