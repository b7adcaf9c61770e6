"""Better labels and a better model from a person's checks, beside cleanlab in one run.

    python benchmarks/corrected_labels.py DATA [left] [intervals] [model] [votes] [speed]

left        the wrong labels that are left after 0 to 200 checks in the page's order
intervals   how often the intervals hold, over many simulated reviews
model       the test accuracy of `Classifier`, with and without checks
votes       the consensus of several annotators
speed       how long the review page takes for its next row, on 100,000 rows

DATA is the folder that docs/studies/data.md describes. `--help` lists the options.
"""

import argparse
import pickle
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import lnray
import noisy_sets
from lnray.diagnosis.result import Diagnosis
from lnray.features.cache import embed_cached
from lnray.review.answers.records import FOR_MENDING, PAGE, RecordedAnswer
from lnray.review.arguments import DiagnoseArguments
from lnray.review.folder import DiagnosisFolder, diagnose_to_folder
from lnray.review.server.app import review_app
from lnray.review.server.session import ReviewSession
from noisy_sets import NoisySet

CHECKS = 200
STOPS = (30, 50, 75, 100, 125, 150, 175, CHECKS)
"""A simulated review learns from its answers at these counts. The page itself does so after every answer."""
FEW_STOPS = (30, 80, 140, CHECKS)


@dataclass(frozen=True)
class Bench:
    """The options of a run, and the way to its sets and their diagnoses before checks."""

    options: argparse.Namespace

    def noisy_set(self, name: str) -> NoisySet:
        return self._cached(name, lambda: noisy_sets.load(self.options.data, name))

    def diagnosis(self, name: str, seed: int) -> Diagnosis:
        """Diagnose a set. The command has no seed, so there the seed only draws another audit."""
        noisy = self.noisy_set(name)
        if self.options.inputs == "simple" or noisy.table is None:
            return self._cached(f"{name}-{seed}", lambda: lnray.diagnose(noisy.given, noisy.inputs, seed=seed))
        votes = noisy.votes if self.options.inputs == "command+votes" else None
        key = f"{name}-command" if votes is None else f"{name}-votes"
        return with_another_audit(self._cached(key, lambda: by_the_command(noisy.table, votes)), seed)

    def _cached(self, key: str, compute: Callable[[], Any]) -> Any:
        if self.options.cache is None:
            return compute()
        path = self.options.cache / f"{key}.pickle"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(pickle.dumps(compute()))
        return pickle.loads(path.read_bytes())

    def table(self, measure: Callable[[str], dict[str, float] | None]) -> pd.DataFrame:
        """Return a line of figures for each set, and the mean of each family of sets."""
        lines = {}
        for name in self.options.sets:
            if (line := measure(name)) is not None:
                lines[name] = line
                print(name, *(f"{figure:.4g}" for figure in line.values()), file=sys.stderr)
        table = pd.DataFrame(lines).T
        for title, family in (("mean, systematic", noisy_sets.SYSTEMATIC), ("mean, crowds", noisy_sets.CROWDS)):
            if table.index.isin(family).any():
                table.loc[title] = table[table.index.isin(family)].mean()
        return table


def open_folder(table: pd.DataFrame, folder: Path, votes: pd.DataFrame | None = None) -> DiagnosisFolder:
    """Do what `lnray diagnose` does with this table."""
    table.to_parquet(folder / "table.parquet", index=False)
    arguments = DiagnoseArguments(str(folder / "table.parquet"), folder / "diagnosis", label="label")
    if votes is not None:
        votes.rename(columns={"item": "index"}).to_csv(folder / "votes.csv", index=False)
        arguments = replace(arguments, votes=str(folder / "votes.csv"))
    return diagnose_to_folder(arguments, embed_cached, say=lambda line: None, corrected_only=True)


def by_the_command(table: pd.DataFrame, votes: pd.DataFrame | None) -> Diagnosis:
    with tempfile.TemporaryDirectory() as folder:
        return open_folder(table, Path(folder), votes).diagnosis


def with_another_audit(diagnosis: Diagnosis, seed: int) -> Diagnosis:
    reseeded = replace(diagnosis, seed=seed)
    return replace(reseeded, queue=reseeded.new_queue(CHECKS, diagnosis.answers))


def answered(diagnosis: Diagnosis, rows: np.ndarray, true: np.ndarray) -> Diagnosis:
    return diagnosis.audited({row: true[row] for row in rows})


def review(diagnosis: Diagnosis, true: np.ndarray, stops: Sequence[int]) -> dict[int, Diagnosis]:
    """Answer in the page's order, and return the diagnosis at each stop."""
    stages = {0: diagnosis}
    for stop in stops:
        diagnosis = stages[stop] = answered(diagnosis, diagnosis.next_rows(stop - max(stages)), true)
    return stages


def is_wrong(labels: np.ndarray, true: np.ndarray) -> np.ndarray:
    return labels.astype(str) != true.astype(str)


def out_of_sample(inputs: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """Return a logistic regression's probabilities, in five-fold cross-validation. This is what cleanlab gets."""
    centred = inputs - inputs.mean(axis=0)
    model = LogisticRegression(C=0.03 if inputs.shape[1] > 100 else 1, max_iter=300)
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    return cross_val_predict(model, centred / centred.std(), labels, cv=folds, method="predict_proba")


def calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    """Return the mean gap between confidence and the share that is right, over ten bands of confidence."""
    return float(np.abs(np.bincount((10 * confidence).astype(int), confidence - is_right)).sum() / len(is_right))


def left(bench: Bench) -> pd.DataFrame:
    """Count the wrong labels that are left, as a share of those at the start.

    `harm` is the worst, over all seeds and stops, of the wrong labels over those that the answers alone would leave.
    `claimed` is the mean confidence of the labels that the model changed, and `right` the share of them that is right.
    `gain 100` is what 100 more checks mended, over what was promised after the first 100.
    """
    from cleanlab.rank import get_label_quality_scores

    def one_seed(name: str, seed: int) -> dict[str, float]:
        true = bench.noisy_set(name).true
        first = bench.diagnosis(name, seed)
        was_wrong = is_wrong(first.corrected, true)
        stages = review(first, true, STOPS)
        wrong = {stop: is_wrong(stage.corrected, true).sum() for stop, stage in stages.items()}
        line = {f"{stop} checks": wrong[stop] / was_wrong.sum() for stop in (30, 50, 100, CHECKS)}
        line["sheet"] = is_wrong(answered(first, first.to_check, true).corrected, true).sum() / was_wrong.sum()
        quality = get_label_quality_scores(first.labels, out_of_sample(first.likeness.inputs, first.labels, seed))
        line["cleanlab"] = was_wrong[np.argsort(quality)[CHECKS:]].sum() / was_wrong.sum()
        line["harm"] = max(
            wrong[stop] / was_wrong[stage.decided_by != "person"].sum() for stop, stage in stages.items()
        )

        last = stages[CHECKS]
        is_right = ~is_wrong(last.corrected, true)
        by_model, is_open = last.decided_by == "model", last.decided_by != "person"
        if by_model.any():
            line |= {"claimed": last.confidence[by_model].mean(), "right": is_right[by_model].mean()}
        line["calibration"] = calibration_error(last.confidence[is_open], is_right[is_open])
        return line | {"gain 100": (wrong[100] - wrong[CHECKS]) / stages[100].gain_of_checks(100)}

    def all_seeds(name: str) -> dict[str, float]:
        lines = pd.DataFrame([one_seed(name, seed) for seed in range(bench.options.seeds)])
        return lines.mean().to_dict() | {"harm": lines.harm.max()}

    return bench.table(all_seeds).round(3)


def intervals(bench: Bench) -> pd.DataFrame:
    """Count how often each interval holds after 200 checks in the page's order, in percent.

    One model has learned the given labels, and the other the true ones. `confusions` is for the three largest. `width`
    is that of the rate's interval, over its width after the audit's 200 rows. `harmed` counts the reviews that at some
    stop had over 1.02 times the wrong labels that the answers alone would leave.
    """

    def one_set(name: str) -> dict[str, float]:
        true = bench.noisy_set(name).true
        first = bench.diagnosis(name, 0)
        given, inputs = first.corrected, first.likeness.inputs
        plain, better = (np.unique(y)[out_of_sample(inputs, y, 0).argmax(axis=1)] for y in (given, true))
        was_wrong, plain_accuracy = is_wrong(given, true), 1 - is_wrong(plain, true).mean()
        better_accuracy = 1 - is_wrong(better, true).mean()

        def holds(estimate: Any, truth: float) -> bool:
            return estimate.low <= truth <= estimate.high

        lines, plain_widths = [], []
        for seed in range(bench.options.reviews):
            stages = review(with_another_audit(first, seed), true, FEW_STOPS)
            last = stages[CHECKS]
            confusions = [
                holds(pair, np.sum((given == pair.given_label) & (true == pair.true_label)))
                for pair in last.confusions.head(3).itertuples()
            ]
            harms = [
                is_wrong(stage.corrected, true).sum() / was_wrong[stage.decided_by != "person"].sum()
                for stage in stages.values()
            ]
            lines.append(
                {
                    "rate": holds(last.audit.rate, was_wrong.mean()),
                    "accuracy": holds(last.accuracy_of(plain), plain_accuracy),
                    "of a better model": holds(last.accuracy_of(better), better_accuracy),
                    "difference": holds(last.accuracy_difference(better, plain), better_accuracy - plain_accuracy),
                    "errors left": last.errors_left_low
                    <= is_wrong(last.corrected, true).sum()
                    <= last.errors_left_high,
                    "confusions": np.mean(confusions),
                    "harmed": max(harms) > 1.02,
                    "width": last.rate_high - last.rate_low,
                    "bias": last.rate - was_wrong.mean(),
                    "audit's share": last.audit.rate.checks / CHECKS,
                }
            )
            if seed % 10 == 0:
                audited = answered(stages[0], stages[0].to_check, true)
                plain_widths.append(audited.rate_high - audited.rate_low)
        line = 100 * pd.DataFrame(lines).mean()
        return line.to_dict() | {"width": line["width"] / 100 / np.mean(plain_widths)}

    return bench.table(one_set).round(2)


def model(bench: Bench) -> pd.DataFrame:
    """Measure test accuracy in percent, plain and balanced. `checked` has the page's first 200 checks."""
    from cleanlab.classification import CleanLearning

    def one_seed(name: str, seed: int) -> dict[str, float]:
        noisy = bench.noisy_set(name)
        test_inputs, test_labels = noisy.test
        last = review(bench.diagnosis(name, seed), noisy.true, STOPS)[CHECKS]
        checked = {row: noisy.true[row] for row in np.flatnonzero(last.decided_by == "person")}
        predictions = {
            "ce": lnray.Classifier("ce", seed=seed).fit(noisy.inputs, noisy.given).predict(test_inputs),
            "no checks": lnray.Classifier(seed=seed).fit(noisy.inputs, noisy.given).predict(test_inputs),
            "checked": lnray.Classifier(seed=seed).fit(noisy.inputs, noisy.given, checked).predict(test_inputs),
        }
        classes, numbers = np.unique(noisy.given, return_inverse=True)
        regression = LogisticRegression(C=0.03 if noisy.inputs.shape[1] > 100 else 1, max_iter=300)
        scale = (noisy.inputs - noisy.inputs.mean(axis=0)).std()
        learner = CleanLearning(regression, seed=seed, find_label_issues_kwargs={"n_jobs": 1})
        predictions["CleanLearning"] = classes[learner.fit(noisy.inputs / scale, numbers).predict(test_inputs / scale)]
        line = {way: np.mean(labels == test_labels) for way, labels in predictions.items()}
        for way in ("ce", "no checks", "checked"):
            line[f"{way}, balanced"] = balanced_accuracy_score(test_labels, predictions[way])
        return line

    def all_seeds(name: str) -> dict[str, float] | None:
        if bench.noisy_set(name).test is None:
            return None
        return pd.DataFrame([one_seed(name, seed) for seed in range(bench.options.seeds)]).mean().to_dict()

    return (100 * bench.table(all_seeds)).round(1)


def vote_problems(bench: Bench) -> Iterator[tuple[str, np.ndarray, np.ndarray, pd.DataFrame]]:
    """Yield a name, the inputs, the true classes and a table of votes."""
    labelme = bench.noisy_set("labelme")
    cast = pd.read_csv(bench.options.data / "labelme/votes.csv")
    cast["label"] = pd.factorize(cast.label, sort=True)[0]
    true = np.unique(labelme.true, return_inverse=True)[1]
    yield "LabelMe", labelme.inputs, true, cast.pivot_table("label", "index", "annotator", "last")

    cifar, crowd = bench.noisy_set("aggre_label"), noisy_sets.crowd_labels(bench.options.data)
    yield "CIFAR-10N", cifar.inputs, cifar.true, pd.DataFrame({k: crowd[f"random_label{k}"] for k in (1, 2, 3)})

    random = np.random.default_rng(0)
    true = random.integers(5, size=3_000)
    for name, skill in (("alike", np.full(20, 0.25)), ("unlike", random.uniform(0, 0.5, 20))):
        knows = random.random((len(true), 20)) < skill
        cast = pd.DataFrame(np.where(knows, true[:, None], random.integers(5, size=knows.shape)))
        yield f"20 {name} annotators, useless inputs", random.normal(size=(len(true), 100)), true, cast


def votes(bench: Bench) -> pd.DataFrame:
    """Measure the share of rows whose consensus is right without checks, in percent."""
    from cleanlab.multiannotator import get_label_quality_multiannotator

    from diagnose import cleanlab_probabilities

    lines = {}
    for name, inputs, true, cast in vote_problems(bench):
        ours = lnray.diagnose(votes=cast, inputs=inputs)
        theirs = get_label_quality_multiannotator(cast, cleanlab_probabilities(inputs, ours.labels), verbose=False)
        ways = {"majority": ours.labels, "CROWDLAB": theirs["label_quality"].consensus_label, "lnray": ours.suggested}
        lines[name] = {way: 100 * np.mean(labels == true) for way, labels in ways.items()}
    return pd.DataFrame(lines).T.round(1)


def speed(bench: Bench) -> pd.DataFrame:
    """Time 40 answers on the page, each until its next row, while the server learns from them and writes its table."""
    random = np.random.default_rng(0)
    true = random.integers(10, size=100_000)
    inputs = 0.4 * random.normal(size=(10, 128))[true] + random.normal(size=(len(true), 128))
    given = np.where(random.random(len(true)) < 0.2, (true + 1) % 10, true)
    table = pd.DataFrame(inputs.astype(np.float32)).add_prefix("x").assign(label=given)

    lines = {}
    with tempfile.TemporaryDirectory() as path:
        folder = open_folder(table, Path(path))
        history = folder.history
        for earlier_answers in (0, 2_000):
            rows = folder.diagnosis.next_rows(earlier_answers).tolist()
            entries = [(history.version.id, row, int(true[row]), str(true[row])) for row in rows]
            history.records.add(answers=[RecordedAnswer(*entry, PAGE, None, FOR_MENDING) for entry in entries])
            start = time.process_time()
            folder.refresh()
            session = ReviewSession(lambda: folder)
            learning_seconds = time.process_time() - start
            waits, work = _waits_for_next_row(session, true).T
            lines[f"after {earlier_answers:,} answers"] = {
                "median wait, s": np.median(waits),
                "longest wait, s": max(waits),
                "longest request, processor s": max(work),
                "learning, processor s": learning_seconds,
            }
    return pd.DataFrame(lines).T.round(3)


def _waits_for_next_row(session: ReviewSession, true: np.ndarray) -> np.ndarray:
    """Return the seconds [answers, 2] until each next row, by the clock and in the request's own thread."""
    follower = threading.Thread(target=session.follow_answers)
    follower.start()
    client = review_app(session, "token").test_client()
    row = client.get("/token/next").json["question"]["row"]
    waits = []
    for _ in range(40):
        time.sleep(0.2)
        start = np.array([time.perf_counter(), time.thread_time()])
        row = client.post("/token/answer", json={"row": row, "answer": int(true[row])}).json["question"]["row"]
        waits.append([time.perf_counter(), time.thread_time()] - start)
    session.close()
    follower.join()
    return np.array(waits)


PARTS = {part.__name__: part for part in (left, intervals, model, votes, speed)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help="by default, all")
    parser.add_argument("--sets", nargs="+", default=[*noisy_sets.SYSTEMATIC, *noisy_sets.CROWDS], metavar="SET")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--reviews", type=int, default=300, help="the simulated reviews of each set")
    parser.add_argument(
        "--inputs",
        choices=["simple", "command", "command+votes"],
        default="simple",
        help="word counts and standardised columns, or what `lnray diagnose` makes of the table, with any votes",
    )
    parser.add_argument("--cache", type=Path, help="a folder for the sets and their diagnoses before checks")
    options = parser.parse_args()
    if not set(options.parts) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    for part in options.parts or PARTS:
        print(PARTS[part](Bench(options)).to_string(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
