"""Random chains of slices, reshapes, reductions and dots on tiles of any extents must give what NumPy gives.

MORE_CASES and FIRST_SEED are as in test_random_dots.py.
"""

import runpy

import pytest

from .arrays import check
from .generator.shapes import random_chain
from .test_random_dots import COUNT, FIRST, IMPORTS, run


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_random_chain(seed, tmp_path):
    text, path = "import numpy as np\n" + IMPORTS + random_chain(seed), tmp_path / "random_chain.py"
    print(text)  # shown if the test fails
    path.write_text(text)
    module = runpy.run_path(str(path))
    arrays = run(module["launch"], seed)
    check(arrays[-1], module["reference"](*arrays))
