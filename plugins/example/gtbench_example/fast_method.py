from dataclasses import dataclass

import gtbench


class FastGCN(gtbench.Method):
    """The same model on gtbench's own layers."""

    replayable = True

    @dataclass(frozen=True)
    class Params(gtbench.Method.Params):
        hidden: int = gtbench.param(64, "hidden width", min=1, choices=[16, 64, 256])

    def __init__(self, graph, params):
        super().__init__(graph, params)
        self.first = gtbench.nn.GCNLayer(graph.num_features, params.hidden)
        self.dropout = gtbench.nn.Dropout(0.5)
        self.second = gtbench.nn.GCNLayer(params.hidden, graph.num_classes)

    def forward(self, graph):
        hidden = self.first(graph.features, graph.adj).relu()
        return self.second(self.dropout(hidden), graph.adj)
