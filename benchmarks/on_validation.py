"""Compares settings on validation nodes alone. This is how defaults are settled."""

import argparse

import gtbench

COLUMNS = ["accuracy", "balanced_accuracy", "auroc", "sp_gap", "eo_gap", "collapsed"]


def without_test_nodes(dataset):
    """The dataset with its validation nodes in the test nodes' place, and no test label left."""
    graph = gtbench.load_graph(dataset).without_test_labels()
    graph = graph.replace(test_nodes=graph.val_nodes)
    graph.name = dataset
    return graph


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-d", "--dataset", action="append", required=True)
    parser.add_argument("-m", "--method", action="append", required=True)
    parser.add_argument("-a", "--attack", action="append")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--store", default="results/validation")
    options = parser.parse_args()
    frame = gtbench.run(
        [without_test_nodes(dataset) for dataset in options.dataset],
        options.method,
        options.attack,
        seeds=options.seeds,
        jobs=options.jobs,
        store=options.store,
    )
    groups = frame.groupby(["dataset", "attack", "method"], sort=False)
    means = 100 * groups[COLUMNS].mean().dropna(axis="columns", how="all")
    print(means.assign(seconds=groups["seconds"].mean()).round(1).to_string())


if __name__ == "__main__":
    main()
