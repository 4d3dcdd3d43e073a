"""Time and peak memory of `gtbench data import` on large generated files."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COLUMNS = ["--id", "id", "--label", "hired", "--sensitive", "sex", "--replace"]
CASES = {
    "1,000,000 nodes, 10,000,000 edges": ["--nodes", "nodes.csv", "--edges", "edges.csv"],
    "the same, edges in float notation": ["--nodes", "nodes.csv", "--edges", "floats.txt"],
    "--knn 10 on 100,000 rows": ["--nodes", "rows.csv", "--knn", "10"],
}


def write_files(folder, nodes=1_000_000, edges=10_000_000):
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv

    random = np.random.default_rng(0)
    ids = random.permutation(nodes) + 10**7
    table = pa.table(
        {
            "id": ids,
            **{f"score{at}": random.standard_normal(nodes).round(4) for at in range(20)},
            "city": random.choice([f"City {at}" for at in range(10)], nodes),
            "joined": np.datetime64("2015-01-01") + random.integers(0, 3000, nodes),
            "sex": random.choice(["F", "M"], nodes),
            "hired": random.choice(["no", "yes"], nodes),
        }
    )
    csv.write_csv(table, folder / "nodes.csv")
    csv.write_csv(table[: nodes // 10], folder / "rows.csv")
    ends = random.integers(0, nodes, (2, edges))
    csv.write_csv(pa.table({"source": ids[ends[0]], "target": ids[ends[1]]}), folder / "edges.csv")
    floats = pa.array([f"{node:.18e}" for node in ids])  # as numpy.savetxt writes them
    bare = csv.WriteOptions(include_header=False, delimiter=" ", quoting_style="none")
    csv.write_csv(pa.table(list(map(floats.take, ends)), ["a", "b"]), folder / "floats.txt", bare)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        # In another process, because a child's peak memory starts at its parent's.
        writer = multiprocessing.Process(target=write_files, args=[Path(folder)])
        writer.start()
        writer.join()
        for name, files in CASES.items():
            started = time.perf_counter()
            child = subprocess.Popen(
                [sys.executable, "-m", "gtbench", "data", "import", "large", *files, *COLUMNS],
                cwd=folder,
                env={**os.environ, "GTBENCH_HOME": folder},
                stdout=subprocess.DEVNULL,
            )
            _, status, used = os.wait4(child.pid, 0)
            if status:
                sys.exit(f"{name}: the import failed")
            wall, cpu = time.perf_counter() - started, used.ru_utime + used.ru_stime
            print(f"{wall:.0f} s, {cpu:.0f} s of CPU, {used.ru_maxrss * 1024 / 1e9:.1f} GB  {name}")
