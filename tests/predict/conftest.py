import pytest

from stages.core.scores import known, top
from stages.predict import links


@pytest.fixture(autouse=True)
def _small_blocks(request, monkeypatch):
    """So that a model of 200 nodes takes several parts, windows, blocks and tiles."""
    if "large" in request.fixturenames:
        return
    monkeypatch.setattr(known, "_MIN_WINDOW_PAIRS", 150)
    monkeypatch.setattr(known, "_PAIR_BYTES", 1 << 60)
    monkeypatch.setattr(top, "_MOST_BLOCK_NODES", 37)
    monkeypatch.setattr(top.Top, "tile_scores", 37 * 30)
    monkeypatch.setattr(known, "_RUN_NODES", 90)
    monkeypatch.setattr(links, "_PART_ROWS", 130)
