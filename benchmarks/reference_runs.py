"""Compares gtbench, under the authors' settings, scaling and rule, with their code's runs."""

import argparse

import gtbench

METRICS = ["accuracy", "f1", "auroc", "sp_gap", "eo_gap", "positive_rate"]
GERMAN, BAIL = "german:scale=none", "bail:scale=minmax"
GCN = "gcn:layers=1,head=true,hidden=16,lr=0.001,weight_decay=1e-5,epochs=1000"
# Test scores in percent, as (mean, standard deviation), in the order of METRICS.
REFERENCES = {
    "GCN, German": (
        GERMAN,
        GCN,
        [(71.3, 1.8), (79.6, 1.3), (73.1, 1.5), (37.8, 2.5), (29.8, 2.5), (70.4, 0.3)],
    ),
    "NIFTY, German": (
        GERMAN,
        "nifty:lr=0.001,epochs=1000",
        [(69.5, 2.7), (80.0, 2.3), (66.6, 2.8), (3.6, 3.4), (4.0, 2.2), (83.5, 7.5)],
    ),
    "FairVGNN, German": (
        GERMAN,
        "fairvgnn:clamp=0.1",
        [(70.1, 0.2), (82.3, 0.1), (72.0, 0.3), (0.9, 1.2), (0.9, 0.7), (98.8, 0.9)],
    ),
    "GCN, Bail": (
        BAIL,
        GCN,
        [(83.4, 0.6), (77.7, 0.7), (86.6, 0.5), (8.1, 0.1), (5.7, 0.1), (36.8, 0.4)],
    ),
    "FairVGNN, Bail": (
        BAIL,
        "fairvgnn:generator_steps=10,keep=1,epochs=300",
        [(84.9, 0), (79.5, 0), (87.1, 0), (6.7, 0), (4.6, 0), (35.9, 0)],
    ),
}
SEEDS = {"FairVGNN, German": 30}  # a rare seed that does not collapse moves the mean of ten


def compare(name, seeds, store):
    """The results, and the metrics that are over two deviations and over 2 points away."""
    dataset, method, reference = REFERENCES[name]
    frame = gtbench.run(dataset, method, seeds=seeds, select="native", store=store)
    misses = [
        metric
        for metric, (mean, deviation) in zip(METRICS, reference, strict=True)
        if not abs(100 * frame[metric].mean() - mean) <= max(2 * deviation, 2)
    ]
    return frame, misses


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", default="results")
    options = parser.parse_args()
    print(f"| run | | {' | '.join(METRICS)} | collapsed | outside |")
    for name, (*_, reference) in REFERENCES.items():
        frame, misses = compare(name, SEEDS.get(name, 10), options.store)
        theirs = (f"{mean} ± {deviation}" for mean, deviation in reference)
        ours = (f"{100 * frame[m].mean():.1f} ± {100 * frame[m].std():.1f}" for m in METRICS)
        print(f"| {name} | reference | {' | '.join(theirs)} | | |")
        print(
            f"| | gtbench | {' | '.join(ours)} | {frame.collapsed.sum()} | {misses} |", flush=True
        )


if __name__ == "__main__":
    main()
