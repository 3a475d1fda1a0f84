import pickle

import pytest
from object_store import s3  # noqa: F401

from sparsefeed.io.sources import find_sources

KEY = "w=1/t/day=a%2Fb/hour=__HIVE_DEFAULT_PARTITION__/n=0.csv"
BOTH = {"day": "a/b", "hour": None}
CONTENT = bytes(range(100))


@pytest.fixture(params=["local", "s3"])
def root(request, tmp_path):
    if request.param == "s3":
        return request.getfixturevalue("s3").put(KEY, CONTENT).removesuffix(KEY)
    (tmp_path / KEY).parent.mkdir(parents=True)
    (tmp_path / KEY).write_bytes(CONTENT)
    return f"{tmp_path}/"


def test_only_folders_below_what_was_named_count(root):
    expected = {
        "w=1/t": BOTH,
        "w=1/t/": BOTH,
        "w=1/t/**/*.csv": BOTH,
        "w=1/t/day=*/hour=__HIVE_DEFAULT_PARTITION__": BOTH,
        "w=1/t/day=a%2Fb": {"hour": None},
        "w=*/t": {"w": "1", **BOTH},
        KEY.replace("n=0", "*"): {},
        KEY: {},
    }
    for location, partition in expected.items():
        [source] = pickle.loads(pickle.dumps(find_sources(root + location)))
        assert source.partition == partition, location


def test_several_ranges(root):
    ranges = [(50, 60), (0, 10), (10, 20), (12, 14), (30, 30), (90, 200), (300, 400)]
    [source] = find_sources(root + KEY)
    assert source.read_ranges(ranges) == [CONTENT[start:stop] for start, stop in ranges]


def test_ranges_that_touch_share_a_request(s3):  # noqa: F811
    [source] = find_sources(s3.put("a", CONTENT))
    source.read_ranges([(0, 10), (10, 20), (50, 60)])
    assert (len(s3.downloads()), s3.fetched_bytes()) == (2, 30)
    s3.fail("GET", status="403 Forbidden", code="AccessDenied")
    with pytest.raises(PermissionError):
        source.read_ranges([(0, 10), (50, 60)])
