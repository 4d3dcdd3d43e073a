"""Times `gtbench report` on a store of 10,000 runs, and on the 150 of one board with intervals.

The runs are copies of one real run with noise on its logits, since only their number matters.
"""

import argparse
import subprocess
import sys
import tempfile
import time

import torch

import gtbench
from gtbench.store.records import Store


def fill(store, dataset, methods, seeds):
    gtbench.run(dataset, "gcn", seeds=1, epochs=30, store=store.folder, progress=False)
    (run,) = store.all("runs")
    logits = run.tensors("outputs")["logits"]
    for method in range(methods):
        settings = run.meta["settings"] | {"hidden": method}
        for seed in range(seeds):
            meta = run.meta | {"method": f"gcn:hidden={method}", "settings": settings, "seed": seed}
            noisy = logits + 0.3 * torch.randn_like(logits)
            store.put("runs", f"{method:08}{seed:08}", meta, outputs={"logits": noisy})
    run.path.unlink()


def seconds(store, *options):
    started = time.perf_counter()
    command = [sys.executable, "-m", "gtbench", "report", "--store", store.folder, *options]
    subprocess.run(command, check=True, capture_output=True)
    return f"{time.perf_counter() - started:.1f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="german")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        many, board = Store(f"{folder}/many"), Store(f"{folder}/board")
        fill(many, options.dataset, 1000, 10)
        print(f"10,000 runs on {options.dataset}, scoring them all anew: {seconds(many)}")
        print(f"The same, with their scores kept: {seconds(many)}")
        fill(board, "credit", 30, 5)
        print(f"30 methods and 5 seeds on credit, with intervals and ranks: {seconds(board)}")


if __name__ == "__main__":
    main()
