"""Times an epoch of NIFTY, FairGNN and FairVGNN against PyGDebias, at equal settings.

Needs `pip install --no-deps pygdebias==1.1.1`. On a CPU each side gets one thread. On a GPU gtbench
runs ten seeds and PyGDebias one, and times are for an epoch of one seed. An epoch includes its
validation. gtbench's time also includes its set-up, spread over the epochs.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from safetensors.torch import save_file

import gtbench

DATASETS = {"german": "german", "bail": "bail:scale=minmax"}
# gtbench's settings and rule, and how many of PyGDebias's epochs to time on each dataset.
METHODS = {
    "nifty": ("nifty:lr=0.001,similarity=0.6", "native", {"german": 100, "bail": 8}),
    "fairgnn": (
        "fairgnn:lr=0.001,layers=1,alpha=4,beta=0.01",
        "accuracy - sp_gap - eo_gap",
        {"german": 100, "bail": 12},
    ),
    "fairvgnn": (
        "fairvgnn:lr=0.001,clamp=1,keep=1,discriminator_steps=5,classifier_steps=10,generator_steps=5",
        "native",
        {"german": 8, "bail": 2},
    ),
}
FAIRVGNN = {"d_epochs": 5, "c_epochs": 10, "g_epochs": 5, "c_lr": 0.01, "prop": "spmm"}
EPOCHS = 200


def theirs(method, dataset, epochs, device, folder):
    graph = Path(folder, "graph.safetensors")
    save_file({k: v.clone() for k, v in gtbench.load_graph(dataset).tensors().items()}, graph)
    task = {"method": method, "graph": str(graph), "epochs": epochs, "device": device}
    done = subprocess.run(
        [sys.executable, Path(__file__).resolve().with_name("pygdebias_epoch.py")],
        input=json.dumps(task | {"settings": FAIRVGNN}),
        cwd=folder,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stderr)
    return float(done.stdout)


def ours(method, rule, dataset, device, folder):
    seeds = 1 if device == "cpu" else 10
    frame = gtbench.run(
        dataset, method, seeds=seeds, epochs=EPOCHS, select=rule, device=device, store=folder
    )
    return frame["seconds"].mean(skipna=False) / EPOCHS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    print("| method | graph | PyGDebias, ms | gtbench, ms | ratio |\n|:--|:--|--:|--:|--:|")
    ratios = []
    for name, (method, rule, epochs) in METHODS.items():
        for graph, dataset in DATASETS.items():
            with tempfile.TemporaryDirectory() as folder:
                slow = 1000 * theirs(name, dataset, epochs[graph], device, folder)
                fast = 1000 * ours(method, rule, dataset, device, folder)
            ratios.append(slow / fast)
            print(f"| {name} | {graph} | {slow:.1f} | {fast:.1f} | {ratios[-1]:.1f} |", flush=True)
    print(f"Geometric mean: {statistics.geometric_mean(ratios):.1f}")


if __name__ == "__main__":
    main()
