import pytest

from stages.core.scores import queries
from stages.predict import links, search


@pytest.fixture(autouse=True)
def _small_blocks(request, monkeypatch):
    """So that a model of 200 nodes takes several parts, windows, blocks and tiles."""
    if "large" in request.fixturenames:
        return
    monkeypatch.setattr(queries, "_MIN_WINDOW_PAIRS", 150)
    monkeypatch.setattr(queries, "_PAIR_BYTES", 1 << 60)
    monkeypatch.setattr(search, "_MOST_BLOCK_ROWS", 37)
    monkeypatch.setattr(search, "_TILE_SCORES", 37 * 30)
    monkeypatch.setattr(search, "_RUN_NODES", 90)
    monkeypatch.setattr(links, "_PART_ROWS", 130)
