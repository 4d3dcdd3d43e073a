"""The defences on Pro-GNN's poisoned Cora, with their authors' settings and checkpoint rule.

The poisoned graph is given as the dataset, which spares Pro-GNN its run on the clean one.
"""

import argparse

import gtbench
from gtbench_zoo.attacks.published import PublishedMetattack

AUTHORS = "recipe=deeprobust,hidden=16,word_dropout=0,epochs=200"
REFERENCES = {
    "gcn": (f"gcn:{AUTHORS}", 50.4),
    "gcn-jaccard": (f"gcn-jaccard:{AUTHORS}", 60.9),
    "gcn-svd": (f"gcn-svd:rank=15,{AUTHORS}", 55.4),
    "rgcn": ("rgcn", 53.3),
    "pro-gnn": ("pro-gnn", 69.7),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(REFERENCES)[:-1])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--store", default="results")
    options = parser.parse_args()
    clean = gtbench.load_graph("cora")
    poisoned = PublishedMetattack().perturb(clean).apply(clean)
    for name in options.methods:
        method, reference = REFERENCES[name]
        frame = gtbench.run(
            poisoned, method, seeds=options.seeds, select="native", store=options.store
        )
        accuracy = 100 * frame.accuracy
        print(
            f"{name:12} {accuracy.mean():.1f} ± {accuracy.std(ddof=0):.1f}, reference {reference}, "
            f"{frame.seconds.mean():.1f} s a run"
        )


if __name__ == "__main__":
    main()
