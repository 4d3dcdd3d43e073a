"""Graphs of awkward shapes for everything.py. It is a plugin file: `--plugin generated.py`."""

import numpy as np

import gtbench

WORDS_OF_A_NODE = 40


class Generated(gtbench.Dataset):
    """Two groups, and classes that features and most edges follow. Only its shape matters."""

    class Params(gtbench.Dataset.Params):
        nodes: int = gtbench.param(30_000)
        degree: int = gtbench.param(10)
        classes: int = gtbench.param(2)
        tail: float = gtbench.param(0.0, "the k-th node's degree falls as k to this power")
        words: int = gtbench.param(0, "sparse binary features, instead of 12 dense ones")

    def load(self):
        params, n, random = self.params, self.params.nodes, np.random.default_rng(0)
        y, group = np.arange(n) % params.classes, random.integers(2, size=n)
        if params.words:
            x = np.zeros((n, params.words), np.float32)
            topic = y * params.words // (4 * params.classes)
            words = topic[:, None] + random.integers(params.words // 2, size=(n, WORDS_OF_A_NODE))
            x[np.arange(n)[:, None], words + 1] = 1
        else:
            x = random.standard_normal((params.classes, 13))[y] / 2 + random.normal(size=(n, 13))
        x[:, 0] = group

        edges, popularity = n * params.degree // 2, np.arange(1, n + 1) ** -params.tail
        sources = random.choice(n, edges, p=popularity / popularity.sum())
        targets = random.integers(n, size=edges)
        alike = (targets - y[targets] + y[sources]) % n
        targets = np.where(random.random(edges) < 0.7, alike, targets)
        fifth = random.permutation(n) * 5 // n
        split = fifth == 0, fifth == 1, fifth >= 2
        return gtbench.Graph(x, np.stack([sources, targets]), y, group, *split)
