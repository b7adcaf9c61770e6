"""A sweep can be read at any moment, so every conclusion must cope with any subset of its trials."""

import numpy as np
import pandas as pd
import pytest

from lnray.cli.findings import method_table, tipping_points
from lnray_analysis import choose, label_curves
from lnray_analysis.report.findings import findings
from lnray_analysis.report.listings import listings
from lnray_analysis.report.study import Study


@pytest.fixture(scope="module")
def sweep(curve, side_tables):
    levels = {"epsilon": [0, 0.4, 0.8], "seeds": [0, 1], "jitter": 0.02}
    real = levels | {"noise": "labels", "epsilon": [None], "realized_epsilon": 0.3}
    methods = [{}, {"method": "forward"}, *({"method": "gce", "options": {"method": {"q": q}}} for q in (1, 2))]
    results = pd.concat(
        curve(lambda epsilon: 0.9 - (epsilon or 0), dataset=dataset, validation_accuracy=validation, **noise, **method)
        for dataset, validation in (("validated", lambda trial: trial["clean_accuracy"]), ("plain", np.nan))
        for noise in (levels, levels | {"noise": "gap_max"}, real)
        for method in methods
    )
    tables = side_tables(results)
    tables["history"]["validation_accuracy"] = tables["history"]["clean_accuracy"]
    return results, tables


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_any_subset_of_trials_gives_text_without_a_gap_in_it(sweep, seed):
    results, tables = sweep
    finished = label_curves(results.sample([1, 3, 12, 25, 60][seed], random_state=seed))
    metric = ["clean_accuracy", "balanced_accuracy", "train_loss"][seed % 3]
    study = Study(
        label_curves(choose(finished, metric, history=tables["history"])),
        finished,
        tables["history"],
        tables["matrices"],
        tables["points"],
        metric,
    )
    blocks = [*findings(study), *(block for block, _ in listings(study))]
    texts = [text for block in blocks for text in block.paragraphs]
    texts += [block.table.to_csv() for block in blocks if block.table is not None]
    texts += [tipping_points(finished, metric), method_table(finished, tables["history"], metric)]
    words = set(" ".join(texts).replace(",", " ").replace("(", " ").split())
    assert not words & {"nan", "+nan", "nan%", "inf", "None"}
