import shutil
from collections import Counter

import numpy as np

from support import run_here


def test_each_kind_of_trial_gets_its_hardware_and_none_blocks_another(study, cluster, lnray):
    a100, t4 = cluster.add(cpus=6, gpus=2, kind="A100"), cluster.add(cpus=4, gpus=1, kind="T4")
    images = np.random.default_rng(0).integers(256, size=(20, 32, 32, 3), dtype=np.uint8)
    np.savez(study.folder / "images.npz", x=images, y=np.arange(20) % 2)
    one = study.block | {"epsilon": 0.1}
    resnet = {"dataset": {"name": "arrays", "path": "images.npz"}, "model": "resnet32"}
    study.write(
        [
            one | {"noise": "gap_min", "resources": {"accelerator": "H100", "wait": True}},
            one | {"seed": [0, 1, 2, 3, 4], "resources": {"accelerator": "A100"}},
            one | resnet | {"resources": {"accelerator": "A100"}},
            one | {"method": "ce", "noise": "gap_max", "features": "./gated.py:Doubled", "resources": {"gpu": 0}},
        ],
        pack=1,
    )
    study.gate.set("shut")
    run = lnray("run", study.sweep, "--out", study.out)
    run.until_said("trials to run")
    shutil.rmtree(study.folder)  # from here on, the code and the data are in the launcher alone

    run.until(lambda: len(study.gate.waiting()) == 5 and len(study.rows()) == 1, "the CPU trial and five packs")
    run.until_said("Waiting for 1 CPU + 0.25 H100.")
    cards = Counter((sign["node"], *sign["gpus"]) for sign in study.gate.waiting())
    assert sorted(cards.values()) == [1, 4]  # the fifth MLP waits, though the T4 is free
    assert {node for node, _ in cards} == {a100}

    study.gate.set()
    run.until(lambda: len(study.rows()) == 7, "all that can be placed")
    h100 = cluster.add(cpus=1, gpus=1, kind="H100")
    run.finish()
    study.assert_undisturbed()
    rows = study.rows()
    places = Counter(zip(rows["model"], rows["gpu_share"], rows["node"].str.partition("/")[2], strict=True))
    assert places.pop(("mlp", 0, a100), 0) + places.pop(("mlp", 0, t4), 0) == 1
    assert places == {("mlp", 0.25, a100): 5, ("resnet32", 1, a100): 1, ("mlp", 0.25, h100): 1}


def test_a_pack_that_fills_its_gpu_is_halved_on_the_spot(study):
    study.write(study.block | {"seed": [0, 1, 2, 3]})
    study.gate.set("cramped")
    rows = run_here(study.sweep, study.out)
    assert set(rows["pack_size"]) == {2}
    study.assert_undisturbed()
