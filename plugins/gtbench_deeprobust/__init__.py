"""DeepRobust's own defences and attacks, offered when the extra `deeprobust` is installed."""

import importlib.util

import gtbench


def _offer(module: str, classes: dict[str, str]) -> dict[str, str]:
    if importlib.util.find_spec("deeprobust") is None:
        return {}
    return {f"deeprobust-{name}": f"{__name__}.{module}:{cls}" for name, cls in classes.items()}


@gtbench.hookimpl
def gtbench_methods() -> dict[str, str]:
    return _offer(
        "methods",
        {
            "gcn": "GCN",
            "gcn-jaccard": "GCNJaccard",
            "gcn-svd": "GCNSVD",
            "pro-gnn": "ProGNN",
            "rgcn": "RGCN",
        },
    )


@gtbench.hookimpl
def gtbench_attacks() -> dict[str, str]:
    return _offer(
        "attacks",
        {
            "metattack": "Metattack",
            "pgd": "PGD",
            "minmax": "MinMax",
            "dice": "DICE",
            "nettack": "Nettack",
        },
    )
