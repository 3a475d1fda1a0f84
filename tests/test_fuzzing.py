import random

import pytest
from fuzzing import CHECKS


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
@pytest.mark.parametrize("batch", range(3))
def test_parser_agrees_with_its_reference(check, batch):
    for seed in range(100 * batch, 100 * batch + 100):
        check(random.Random(seed))
