import os
import subprocess
from pathlib import Path

import pytest

from tests.support import command, community_edges, gemb, write_edges


@pytest.mark.slow
def test_after_a_warm_up_the_readme_s_runs_compile_nothing():
    env = os.environ | {"NUMBA_CACHE_DIR": str(Path("cache").absolute())}

    def cached_after(*words, **flags):
        subprocess.run(command(*words, quiet=True, **flags), env=env, check=True)
        return {path.name for path in Path("cache").glob("*/*/*")}

    compiled = cached_after("warm-up")
    gemb("partition", write_edges("e.tsv", community_edges()), holdout=0.05, out="graph")
    cached_after("train-embeddings", "graph", out="model")
    cached_after("evaluate", "model")
    assert len(compiled) > 10 and cached_after("predict", "model", near="n1") == compiled
