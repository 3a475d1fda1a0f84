"""One user against many candidates: `context=` beside each way to repeat the user's cells."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pyarrow as pa

import sparsefeed as sf
from benchmarks.harness import Row

CANDIDATES = 500
HISTORY = 100
ITEMS = 100_000
REQUESTS = 20  # that differ, so that none is in the cache from the call before
CALLS = 1000
ROUNDS = 10  # in which the ways take turns, so that a slow moment hits all of them
BUCKETS = 1_000_003

_PLACES = pa.array(np.tile(np.arange(HISTORY, dtype=np.int32), CANDIDATES))
_OFFSETS = pa.array(np.arange(CANDIDATES + 1, dtype=np.int32) * HISTORY)


def item_name(number):
    return f"item{number:06}"


def ranking_spec():
    """24 features: ten of the user, eleven of the candidate, and three crosses of both."""
    categories = [f"category{number}" for number in range(1000)]
    return sf.Spec(
        {
            **dict.fromkeys(["user", "city", "device", "language"], sf.Hashed(BUCKETS)),
            **dict.fromkeys(["age", "visits"], sf.Numeric(transform="log1p")),
            "age_band": sf.Bucketized([18, 25, 35, 50, 65], column="age"),
            "hour": sf.Time("hour", column="now", unit="s"),
            "seen": sf.Sequence(sf.Vocabulary(shared_with="item"), HISTORY),
            "seen_kinds": sf.Sequence(sf.Vocabulary(shared_with="category"), HISTORY, aligned_with="seen"),
            "item": sf.Vocabulary(list(map(item_name, range(ITEMS))), reserved=1),
            "category": sf.Vocabulary(categories, reserved=1),
            **dict.fromkeys(["brand", "seller", "campaign"], sf.Hashed(BUCKETS)),
            "tags": sf.Hashed(BUCKETS, "|"),
            **dict.fromkeys(["price", "clicks", "sales", "rating"], sf.Numeric(transform="log1p")),
            "price_band": sf.Bucketized([5, 10, 20, 50, 100], column="price"),
            "city_x_category": sf.Crossed(["city", "category"], BUCKETS),
            "age_x_brand": sf.Crossed(["age_band", "brand"], BUCKETS),
            "device_x_tags": sf.Crossed(["device", "tags"], BUCKETS),
        }
    )


def request(rng):
    """The candidates as a dict of lists, and the user's cells."""

    def names(kind, distinct, count):
        return [f"{kind}{number}" for number in rng.integers(0, distinct, count)]

    def items(count):
        return list(map(item_name, (ITEMS * rng.random(count) ** 3).astype(int)))

    user = {kind: names(kind, 1000, 1)[0] for kind in ("user", "city", "device", "language")}
    user |= {"age": int(rng.integers(16, 80)), "visits": int(rng.integers(500)), "now": 1_750_000_000}
    user |= {"seen": items(HISTORY), "seen_kinds": names("category", 1000, HISTORY)}
    candidates = {kind: names(kind, 1000, CANDIDATES) for kind in ("category", "brand", "seller", "campaign")}
    candidates["item"] = items(CANDIDATES)
    candidates["tags"] = ["|".join(names("tag", 5000, count)) for count in rng.integers(0, 6, CANDIDATES)]
    for name in "price", "clicks", "sales", "rating":
        candidates[name] = rng.lognormal(3, 1, CANDIDATES).round(2).tolist()
    return candidates, user


def as_lists(user):
    return {name: [cell] * CANDIDATES for name, cell in user.items()}


def as_arrow(user):
    return {name: pa.repeat(cell, CANDIDATES) for name, cell in user.items()}


def as_dictionaries(user):
    """The quickest way: histories as codes into Arrow's dictionaries, whose entries are read once."""

    def column(cell):
        if isinstance(cell, list):
            items = pa.DictionaryArray.from_arrays(_PLACES, pa.array(cell, pa.string()), safe=False)
            return pa.ListArray.from_arrays(_OFFSETS, items)
        return [cell] * CANDIDATES if isinstance(cell, str) else np.full(CANDIDATES, cell)

    return {name: column(cell) for name, cell in user.items()}


def ways(spec, held_as):
    """Ours, and the peers by name. Each takes the candidates and the user."""
    ours = {"context": lambda candidates, user: spec.transform(candidates, context=user, threads=1)}
    if held_as == "dicts":
        return ours | {
            "The user in each dict": lambda rows, user: spec.transform(
                [row | user for row in rows], threads=1
            ),
            "Columns, with Arrow's dictionaries": lambda rows, user: spec.transform(
                {name: [row[name] for row in rows] for name in rows[0]} | as_dictionaries(user), threads=1
            ),
        }
    repeats = {"lists": as_lists, "`pyarrow.repeat`": as_arrow, "Arrow's dictionaries": as_dictionaries}
    return ours | {
        f"Repeating with {name}": lambda columns, user, repeat=repeat: spec.transform(
            columns | repeat(user), threads=1
        )
        for name, repeat in repeats.items()
    }


def held(candidates, held_as):
    if held_as == "dicts":
        return pl.DataFrame(candidates).to_dicts()
    return {name: pa.chunked_array([cells]) for name, cells in candidates.items()}


def latencies(functions, requests, callers):
    """The seconds of each call of each function, while so many threads call it without a pause."""

    def calls(function):
        times = []
        for number in range(CALLS // ROUNDS // callers):
            start = time.perf_counter()
            function(*requests[number % len(requests)])
            times.append(time.perf_counter() - start)
        return times

    seconds = {name: [] for name in functions}
    with ThreadPoolExecutor(callers) as pool:
        for _ in range(ROUNDS):
            for name, function in functions.items():
                for times in pool.map(calls, [function] * callers):
                    seconds[name] += times
    return seconds


def request_rows(spec, held_as, callers):
    rng = np.random.default_rng(1)
    requests = [(held(columns, held_as), user) for columns, user in map(request, [rng] * REQUESTS)]
    functions = ways(spec, held_as)
    ours, *others = (function(*requests[0]).to_arrow() for function in functions.values())
    assert ours.shape == (CANDIDATES, 24) and all(map(ours.equals, others))
    seconds = latencies(functions, requests, callers)
    for name, percent in ("median", 50), ("99th percentile", 99):
        peers = {way: float(np.percentile(times, percent)) for way, times in seconds.items()}
        own = peers.pop("context")
        fastest = min(peers, key=peers.get)
        work = f"`context=`, {CANDIDATES} candidates in {held_as}{', four callers' * (callers > 1)}, {name}"
        yield Row(work, own, fastest, peers[fastest], 2)


def rows():
    spec = ranking_spec()
    for held_as, callers in ("Arrow", 1), ("Arrow", 4), ("dicts", 1), ("dicts", 4):
        yield from request_rows(spec, held_as, callers)
