import gtbench


@gtbench.parametrize_with_checks(["plain-gcn", "fast-gcn", "cut-hubs", "brier", "ring"])
def test_it_keeps_its_promises(check):
    check()
