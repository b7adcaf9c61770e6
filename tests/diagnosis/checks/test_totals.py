import numpy as np
import pytest

from lnray.diagnosis.checks.answers import UNCHECKED, UNSURE
from lnray.diagnosis.checks.queue import AuditQueue, draw_queue
from lnray.diagnosis.checks.totals import AuditWeights

ROWS = np.arange(2000)


@pytest.mark.slow
@pytest.mark.parametrize("chances", ["right", "backwards", "too sure"])
@pytest.mark.parametrize("is_difference", [False, True])
def test_a_total_is_unbiased_and_its_interval_holds_whatever_was_expected(chances, is_difference):
    random = np.random.default_rng(0)
    p_up = random.beta(0.3, 0.9, 2000)
    is_up = random.random(2000) < p_up
    values = 2 * is_up - 1 if is_difference else is_up
    p_up = {"right": p_up, "backwards": 1 - p_up, "too sure": p_up**4}[chances]
    doubts = np.minimum(p_up, 1 - p_up)
    totals = []
    for _ in range(150):
        queue = draw_queue(p_up, 80, random)
        is_chosen = (doubts > np.quantile(doubts, 0.95)) & ~np.isin(ROWS, queue.rows)
        answers = np.where(is_chosen | np.isin(ROWS, queue.rows), is_up, UNCHECKED)
        survey = AuditWeights.of(queue, answers, is_chosen, doubts)
        observed = np.where(answers == UNCHECKED, 0, values)
        totals.append(survey.total(ROWS, observed, p_up, 1 - p_up if is_difference else None))
    estimates, lows, highs = np.transpose(totals)
    assert estimates.mean() == pytest.approx(values.sum(), abs=0.25 * estimates.std())
    assert np.mean((lows <= values.sum()) & (values.sum() <= highs)) >= 0.92
    if chances == "right":
        assert np.mean(highs - lows) < 1.4 * 2 * 1.96 * estimates.std()


def test_the_audit_corrects_what_was_expected_and_cant_tell_widens_the_interval():
    queue, rows, chances = AuditQueue(np.zeros(410, int), np.arange(11)), np.arange(410), np.full(410, 0.2)
    answers = np.full(410, UNCHECKED)
    answers[:10] = [1] * 4 + [0] * 6
    no_row = np.zeros(410, bool)
    sure = AuditWeights.of(queue, answers, no_row, chances).total(rows, answers == 1, chances)
    assert sure.estimate == pytest.approx(4 + 400 * 0.2 + (4 - 2) * 40)
    answers[10] = UNSURE
    unsure = AuditWeights.of(queue, answers, no_row, chances).total(rows, answers == 1, chances)
    assert (unsure.estimate, unsure.high - unsure.low) == pytest.approx((sure.estimate, sure.high - sure.low + 41))
