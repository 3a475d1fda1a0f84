"""Ranks a shop's search results with XGBoost and LightGBM, which take the ids as native categories."""

import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xgboost

import sparsefeed as sf
import sparsefeed.lightgbm
import sparsefeed.xgboost

SPEC = sf.Spec(
    {
        "text_match": sf.Numeric(),
        "stars": sf.Numeric(column="product.stars"),  # trees take a missing number as it is
        "brand": sf.Vocabulary(column="product.brand", min_count=5),
        "weekday": sf.Time("weekday", column="searched_at", time_zone="Europe/Oslo"),
    },
    label="relevance",
    group="search_id",
)


def make_up_searches(path, searches, seed):
    """Each search has 20 results. People like every third brand, and mind the stars at weekends."""
    rng, rows = np.random.default_rng(seed), 20 * searches
    search, brand = np.arange(rows) // 20, rng.integers(60, size=rows)
    match, stars, unrated = rng.random(rows), rng.uniform(1, 5, rows), rng.random(rows) < 0.1
    weekend = search % 7 >= 5
    relevance = 1.5 * match + 1.5 * (brand % 3 == 0) + 0.4 * stars * (weekend & ~unrated)
    product = {"brand": [f"brand{number}" for number in brand], "stars": pa.array(stars, mask=unrated)}
    table = {
        "search_id": search,
        "searched_at": np.datetime64("2024-01-01T12:00:00") + search.astype("timedelta64[D]"),
        "product": pa.table(product).to_struct_array(),
        "text_match": match,
        "relevance": rng.normal(relevance, 0.3).clip(0, 4).round(),
    }
    pq.write_table(pa.table(table), path)


def train_xgboost(train, test):
    training = sparsefeed.xgboost.dmatrix(train, categorical=True)
    held_out = sparsefeed.xgboost.dmatrix(test, categorical=True)
    settings = {"objective": "rank:ndcg", "eval_metric": "ndcg@10", "max_depth": 4}
    scores = {}
    ranker = xgboost.train(
        settings, training, 30, evals=[(held_out, "test")], evals_result=scores, verbose_eval=False
    )
    return ranker, scores["test"]["ndcg@10"][-1]


def train_lightgbm(train, test):
    training = sparsefeed.lightgbm.dataset(train, categorical=True)
    held_out = sparsefeed.lightgbm.dataset(test, categorical=True, reference=training)
    settings = {"objective": "lambdarank", "eval_at": 10, "num_leaves": 16, "verbose": -1}
    ranker = lightgbm.train(settings, training, 30, valid_sets=[held_out], valid_names=["test"])
    return ranker, ranker.best_score["test"]["ndcg@10"]


def main(folder):
    make_up_searches(folder / "train.parquet", 500, seed=0)
    make_up_searches(folder / "test.parquet", 100, seed=1)

    spec = SPEC.fit(folder / "train.parquet")
    train, test = spec.transform(folder / "train.parquet"), spec.transform(folder / "test.parquet")
    by_xgboost, xgboost_score = train_xgboost(train, test)
    by_lightgbm, lightgbm_score = train_lightgbm(train, test)

    # A request has raw cells, with gaps and brands that training never saw.
    results = [
        {"text_match": 0.5, "product": {"brand": "brand1", "stars": 4.5}},
        {"text_match": 0.5, "product": {"brand": "brand3", "stars": 4.0}},
        {"text_match": 0.1, "product": {"brand": "upstart"}},
    ]
    request = spec.transform(results, context={"searched_at": "2025-03-04T09:30:00Z"})
    for name, scores in {
        "XGBoost": by_xgboost.predict(sparsefeed.xgboost.dmatrix(request, categorical=True)),
        "LightGBM": by_lightgbm.predict(sparsefeed.lightgbm.matrix(request, categorical=True)),
    }.items():
        print(f"{name} ranks:", *(results[row]["product"]["brand"] for row in np.argsort(-scores)))
    print(f"NDCG@10: XGBoost {xgboost_score:.3f}, LightGBM {lightgbm_score:.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
