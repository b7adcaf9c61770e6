import re
from pathlib import Path

import matplotlib
import pandas as pd
import pytest

PAGE = Path(__file__).parents[2] / "docs" / "pandas.md"


@pytest.mark.slow
def test_the_page_runs_from_parquet_to_its_plots(curve, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "runs" / "quickstart" / "results"
    folder.mkdir(parents=True)
    results = [curve(dataset="digits", jitter=0.01), curve(dataset="digits", noise="class", spread=1), curve()]
    pd.concat(results).to_parquet(folder / "part.parquet", index=False)

    names = {}
    for code in re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
        exec(code, names)

    assert list(names["tipping"]["tipping_point"]) == pytest.approx([0.5] * 3, abs=0.02)
    assert [text.get_text() for text in names["figure"].legends[0].texts][:2] == ["uniform", "class s=1"]
    assert {path.name for path in tmp_path.glob("*.pdf")} == {"digits.pdf"}
