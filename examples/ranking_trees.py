"""Trains XGBoost and LightGBM to rank, from LIBSVM files with query ids."""

import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import xgboost

import sparsefeed as sf
import sparsefeed.lightgbm
import sparsefeed.xgboost

FEATURES = 30


def make_up_queries(path, count, seed):
    """Each query has 20 documents, with a relevance from 0 to 4 that depends on three features."""
    rng, rows = np.random.default_rng(seed), 20 * count
    x = rng.random((rows, FEATURES)).round(3) * (rng.random((rows, FEATURES)) < 0.5)
    relevance = 3 * x[:, 0] + 3 * x[:, 1] * (x[:, 2] > 0) + rng.normal(0, 0.4, rows)
    sf.write_libsvm(path, x, relevance.clip(0, 4).round(), qid=np.arange(rows) // 20, index_base=1)
    return path


with tempfile.TemporaryDirectory() as folder:
    paths = (
        make_up_queries(Path(folder, "train.txt"), 300, 0),
        make_up_queries(Path(folder, "test.txt"), 100, 1),
    )
    train, test = (sf.read_libsvm(path, num_features=FEATURES, index_base=1) for path in paths)

settings = {"objective": "rank:ndcg", "eval_metric": "ndcg@10", "max_depth": 4}
booster = xgboost.train(settings, sparsefeed.xgboost.dmatrix(train), num_boost_round=30)
xgboost_score = float(booster.eval(sparsefeed.xgboost.dmatrix(test)).split(":")[-1])

settings = {"objective": "lambdarank", "eval_at": 10, "num_leaves": 16, "verbose": -1}
training = sparsefeed.lightgbm.dataset(train)
held_out = sparsefeed.lightgbm.dataset(test, reference=training)
ranker = lightgbm.train(settings, training, num_boost_round=30, valid_sets=[held_out], valid_names=["test"])

print(f"NDCG@10: XGBoost {xgboost_score:.3f}, LightGBM {ranker.best_score['test']['ndcg@10']:.3f}")
