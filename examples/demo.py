"""A tour of sparsefeed that ends with a trained model: `make demo`, or `make demo FILE=your.svm`."""

import sys
import time
from pathlib import Path

import numpy as np
import pyarrow.csv
import scipy.sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import train_test_split

import sparsefeed as sf

CLICKS = Path(__file__).with_name("clicks.csv")  # made-up rows


def show(title, cells, x):
    print(f"\n{title}  ->  {x!r}")
    for row, cell in enumerate(cells[:2]):
        entries = slice(x.offsets[row], x.offsets[row + 1])
        values = "" if x.values is None else f", values {x.values[entries]}"
        print(f"  {str(cell)[:48]!r:50} indices {x.indices[entries]}{values}")


def train_and_score(matrix, labels):
    if len(labels) < 4 or not np.isfinite(matrix.data).all():
        print("\nNo model: it needs at least four rows, and no NaN or infinity.")
        return None
    train, test, train_labels, test_labels = train_test_split(matrix, labels, random_state=0)
    classes = 1 < len(set(train_labels)) <= 20 and np.array_equal(labels, labels.round())
    model = (LogisticRegression(max_iter=1000) if classes else Ridge()).fit(train, train_labels)
    score = f"{'accuracy' if classes else 'R2'} {model.score(test, test_labels):.3f}"
    print(f"\n{type(model).__name__} on {train.shape[0]:,} rows: {score} on the other {test.shape[0]:,}")
    return model


def five_operations():
    table = pyarrow.csv.read_csv(CLICKS)

    tags = sf.hash_tokens(table["tags"], num_buckets=1000)
    show("1. hash_tokens", table["tags"], tags)

    prices = sf.parse_kv(table["prices"], num_features=8)
    show("2. parse_kv", table["prices"], prices)

    context, labels = sf.decode_libsvm(table["line"], num_features=20)
    show("3. decode_libsvm", table["line"], context)

    padded = np.column_stack([table[f"seen_{i}"] for i in range(3)])
    history = sf.from_dense(padded).as_ids(50)
    show("4. from_dense", padded, history)

    print("\n5. Examples")
    for example in sf.Examples(sparse_float=[prices], sparse_int=[history], stop=2):
        print(f"  row {example.index}: price 0 is {example.sparse_float(0, 0)}, seen {example.sparse_int(0)}")

    train_and_score(
        scipy.sparse.hstack([x.to_scipy() for x in (tags, prices, context, history)], "csr"), labels
    )


def table_to_model():
    spec = sf.Spec(
        {
            "tags": sf.Hashed(num_buckets=1000, delimiter="|"),
            "city": sf.Vocabulary(),
            "prices": sf.KeyValue(num_features=8),
            "age_band": sf.Bucketized(boundaries=[25, 50], column="age"),
            "city_x_tags": sf.Crossed(inputs=["city", "tags"], num_buckets=4096),
        },
        label="clicked",
    ).fit(CLICKS)
    batch = spec.transform(CLICKS)
    print(f"\nThe whole table in one call, through a Spec  ->  {batch!r}")
    model = train_and_score(batch.to_scipy(), batch.labels)
    request = {"tags": "anime|drama", "city": "Lima", "age": 31}
    chance = model.predict_proba(spec.transform([request]).to_scipy())[0, 1]
    print(f"The request {request} gets a click with probability {chance:.2f}")


def libsvm_file(path):
    sf.read_libsvm(path)  # the first call loads the compiled code
    start = time.perf_counter()
    data = sf.read_libsvm(path)
    matrix = data.features.to_scipy()
    print(f"Read {data!r} in {1000 * (time.perf_counter() - start):.1f} ms")
    show("read_libsvm", [f"label {label:g}" for label in data.labels[:2]], data.features)
    train_and_score(matrix, data.labels)


if __name__ == "__main__":
    np.set_printoptions(threshold=6, precision=4)
    print("The first run compiles for a few seconds; later ones start at once.")
    try:
        if len(sys.argv) > 1:
            libsvm_file(sys.argv[1])
        else:
            five_operations()
            table_to_model()
    except (sf.ParseError, OSError) as error:
        sys.exit(str(error))
