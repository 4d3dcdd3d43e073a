import torch

import gtbench


class Ring(gtbench.Dataset):
    """A ring whose two halves are the classes."""

    def load(self):
        nodes = torch.arange(100)
        y = nodes // 50
        x = y[:, None] + torch.randn(100, 4, generator=torch.Generator().manual_seed(0))
        return gtbench.Graph(x, torch.stack([nodes, nodes.roll(1)]), y)
