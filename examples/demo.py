"""From a file to a trained model and a served request: `make demo`, or `make demo FILE=your.csv LABEL=y`."""

import argparse
import re
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import sparsefeed as sf

CLICKS = Path(__file__).with_name("clicks.csv")  # made-up rows
USUAL_LABELS = ["label", "target", "clicked", "click", "is_click", "y", "class", "rating"]
MOST_ROWS = 100_000  # to train on, so that a large file does not keep scikit-learn busy


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="a table or a LIBSVM file")
    parser.add_argument("--label", help="the table's column to predict")
    arguments = parser.parse_args()

    print("The first run compiles for some seconds; later ones start at once.")
    if arguments.file is None:
        table_to_request(clicks_spec(), CLICKS)
    elif is_libsvm(arguments.file):
        libsvm_to_model(arguments.file)
    else:
        label = arguments.label or guess_label(arguments.file)
        table_to_request(sf.draft(arguments.file, label), arguments.file)


def clicks_spec():
    features = {
        "city": sf.Vocabulary(),
        "genres": sf.Hashed(1000, delimiter="|"),
        "age": sf.Numeric(normalize="standard", fill_missing="mean"),
        "price": sf.Numeric(normalize="standard"),
        "hour": sf.Time("hour", column="shown_at"),
        "city_x_genres": sf.Crossed(["city", "genres"], 4096),
    }
    return sf.Spec(features, label="clicked")


def table_to_request(spec, path):
    print("\n1. A spec says how the columns become features:\n")
    print(textwrap.indent(spec.to_toml(), "   "))

    spec = spec.fit(path, on_error="skip")
    if spec.skipped.count:
        print(f"Bad rows left out: {spec.skipped.count:,}. The first: {spec.skipped.errors[0]}\n")
    batch = next(spec.scan(path, MOST_ROWS, on_error="skip"))
    matrix = batch.to_scipy()
    print(f"2. It is fitted, and turns {matrix.shape[0]:,} rows into a matrix {matrix.shape[1]:,} wide.")

    model, score = train(matrix, batch.labels)
    print(f"3. A {type(model).__name__} is trained on three quarters of them.")

    with tempfile.TemporaryDirectory() as folder:
        spec.save(Path(folder, "model.spec"))
        served = sf.Spec.load(Path(folder, "model.spec"))
    request = first_row(spec, path)
    inputs = served.transform([request]).to_scipy()
    print(f"4. The saved spec serves a request: {textwrap.shorten(str(request), 300)}")
    print(f"   The model answers {answer(model, inputs, spec.label_values)}.")
    print(f"\nOn the rows that it has not seen: {score}")


def libsvm_to_model(path):
    start = time.perf_counter()
    data = sf.read_libsvm(path)
    print(f"Read {data!r} in {1000 * (time.perf_counter() - start):.1f} ms")
    data = data[:MOST_ROWS]
    model, score = train(data.features.to_scipy(), data.labels)
    print(f"A {type(model).__name__} is trained on three quarters of {len(data.labels):,} rows.")
    print(f"\nOn the rows that it has not seen: {score}")


def is_libsvm(path):
    """A table fails on its first line, where this also loads the compiled code."""
    try:
        sf.read_libsvm(path)
    except sf.ParseError as error:
        if (error.line or 0) > 1 or {".svm", ".libsvm"} & set(Path(path).suffixes):
            raise
        return False
    return True


def guess_label(path):
    columns = columns_of(sf.draft(path))
    label = next((column for column in columns if column.lower() in USUAL_LABELS), columns[-1])
    print(f"Predicting the column {label!r}; LABEL= names another.")
    return label


def columns_of(spec):
    return list(dict.fromkeys(feature.column for feature in spec.features.values() if feature.column))


def first_row(spec, path):
    """As a client would send it: raw cells, and no label."""
    keeping = sf.Spec(
        spec.features, spec.label, keep=columns_of(spec), label_values=spec.label_values, csv=spec.csv
    )
    kept = next(keeping.scan(path, 1, on_error="skip")).kept
    row = {column: cells[0].as_py() for column, cells in kept.items()}
    if spec.csv and spec.csv.decimal == ",":  # which holds for files, but not for requests
        return {column: re.sub(r"^(-?\d+),(\d+)$", r"\1.\2", cell or "") for column, cell in row.items()}
    return row


def train(matrix, labels):
    if len(labels) < 8 or not np.isfinite(matrix.data).all():
        sys.exit("No model: it needs at least eight rows, and no NaN or infinity.")
    seen, unseen, seen_labels, unseen_labels = train_test_split(matrix, labels, random_state=0)
    classes = set(seen_labels)
    if not (1 < len(classes) <= 20 and np.array_equal(labels, labels.round())):
        model = Ridge().fit(seen, seen_labels)
        return model, f"R2 {model.score(unseen, unseen_labels):.3f}"
    model = LogisticRegression(max_iter=1000).fit(seen, seen_labels)
    if len(classes) == 2 and set(unseen_labels) == classes:
        return model, f"AUC {roc_auc_score(unseen_labels, model.decision_function(unseen)):.3f}"
    return model, f"accuracy {model.score(unseen, unseen_labels):.3f}"


def answer(model, inputs, label_values):
    prediction = model.predict(inputs)[0]
    if isinstance(model, Ridge):
        return f"{prediction:g}"
    label = label_values[int(prediction)] if label_values else f"{prediction:g}"
    return f"{label}, with a probability of {model.predict_proba(inputs).max():.2f}"


if __name__ == "__main__":
    try:
        main()
    except (ValueError, OSError) as error:
        sys.exit(str(error))
