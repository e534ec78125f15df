"""The kernels' own tests, compiled for processors with narrower vectors than this one's."""

import os
import subprocess
import sys

import pytest

from stages.core.runtime.simd import FEATURES
from tests.support import ROOT

CHECK = """
import sys, pytest
from stages.core.runtime.simd import LANES

assert LANES == int(sys.argv[1])
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *sys.argv[2:]]))
"""
GRADIENTS = "tests/train_embeddings/test_gradients.py", "-k", "complex and Cpu or adagrad"
ALL_KERNELS = (
    *("tests/train_embeddings/test_gradients.py", "tests/train_embeddings/test_propagation.py"),
    *("tests/evaluate/test_evaluate.py", "tests/predict/test_predict.py"),
)


@pytest.mark.parametrize(
    ("features", "lanes", "tests"),
    [
        ("avx avx2 fma", 8, GRADIENTS),
        pytest.param("avx avx2 fma", 8, ALL_KERNELS),
        pytest.param("sse2", 4, ALL_KERNELS),
    ],
)
@pytest.mark.slow
def test_kernels_at_a_narrower_width(features, lanes, tests):
    if not set(features.split()) <= FEATURES:
        pytest.skip(f"this processor lacks {features}")
    target = ",".join(f"+{each}" for each in features.split())
    done = subprocess.run(
        [sys.executable, "-c", CHECK, str(lanes), *tests],
        env=os.environ | {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": target},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
