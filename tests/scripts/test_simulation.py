from grape_moce.scripts.benchmarks import loop


def test_the_simulation_drives_the_nodes_own_loop_and_it_helps():
    right = loop.compare("A few", loop.Setting(), 0, 30, loop.METHODS)["right"]
    assert right["checked"] > right["base"]
