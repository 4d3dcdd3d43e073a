import gtbench


@gtbench.hookimpl
def gtbench_methods():
    return {
        "plain-gcn": "gtbench_example.method:PlainGCN",
        "fast-gcn": "gtbench_example.fast_method:FastGCN",
    }


@gtbench.hookimpl
def gtbench_attacks():
    return {"cut-hubs": "gtbench_example.attack:CutHubs"}


@gtbench.hookimpl
def gtbench_metrics():
    return {"brier": "gtbench_example.metric:Brier"}


@gtbench.hookimpl
def gtbench_datasets():
    return {"ring": "gtbench_example.dataset:Ring"}
