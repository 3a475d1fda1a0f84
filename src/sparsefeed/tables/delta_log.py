"""Run as a program, it pickles what the log in a local folder says of its Delta table.

deltalake cannot be used in a process that was forked from one that has used it, as a DataLoader's are.
"""

import pickle
import sys

import pyarrow as pa


def main(folder: str) -> None:
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

    try:
        table = DeltaTable(folder)
        files = pa.table(table.get_add_actions())
    except (DeltaError, OSError) as error:
        sys.exit(str(error))
    features = set(table.protocol().reader_features or ()) - {"columnMapping"}
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        features.add("columnMapping")
    if "deletion_vector" in files.column_names and files["deletion_vector"].null_count == len(files):
        features.discard("deletionVectors")
    files = files.select([name for name in ("path", "partition") if name in files.column_names])
    pickle.dump((pa.schema(table.schema().to_arrow()), files, features), sys.stdout.buffer)


if __name__ == "__main__":
    main(sys.argv[1])
