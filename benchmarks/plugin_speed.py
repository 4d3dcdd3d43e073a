"""Times the tutorial's model on PyG's layers and on gtbench's, both run by gtbench."""

import argparse
import sys
import tempfile
from pathlib import Path

import gtbench

sys.path.append(str(Path(__file__).parents[1] / "plugins" / "example"))

from gtbench_example.fast_method import FastGCN
from gtbench_example.method import PlainGCN


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", default=["german", "cora", "bail"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--epochs", type=int, default=50)
    options = parser.parse_args()
    print("| graph | PyG's layers, ms an epoch | gtbench's | ratio |\n|:--|--:|--:|--:|")
    for dataset in options.datasets:
        with tempfile.TemporaryDirectory() as store:
            frame = gtbench.run(
                dataset,
                [PlainGCN, FastGCN],
                seeds=options.seeds,
                epochs=options.epochs,
                device=options.device,
                jobs=1,
                store=store,
                progress=False,
            )
        plain, fast = 1000 * frame.groupby("method", sort=False).seconds.mean() / options.epochs
        print(f"| {dataset} | {plain:.1f} | {fast:.1f} | {plain / fast:.1f} |", flush=True)


if __name__ == "__main__":
    main()
