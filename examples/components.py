"""A loss, a stateful method and a noise model of your own. sweep.yaml, beside this file, runs them."""

import torch
from torch import Tensor

import lnray


def focal(logits: Tensor, labels: Tensor, gamma: float = 2.0) -> Tensor:
    """A plain loss: logits [n, classes] and labels [n] to losses [n]."""
    log_p = logits.log_softmax(dim=1).gather(1, labels[:, None])[:, 0]
    return -((1 - log_p.exp()).clamp(min=1e-8) ** gamma) * log_p


class TrustTheEasy(lnray.Method):
    """Learn only from samples whose running mean loss is below their batch's mean, after a warm-up."""

    momentum: float = 0.9
    warm_up: int = 10

    def start(self, run: lnray.Run) -> dict[str, Tensor]:
        return {"mean_loss": torch.zeros(run.members, run.samples, device=run.device)}

    def loss(self, batch: lnray.Batch, state: dict[str, Tensor]) -> Tensor:
        losses = -batch.log_p
        running = state["mean_loss"].gather(1, batch.index).lerp(losses.detach(), 1 - self.momentum)
        state["mean_loss"].scatter_(1, batch.index, running)
        if batch.epoch >= self.warm_up:
            batch.selected = running <= running.mean(dim=1, keepdim=True)
        return losses


class LeastLikely(lnray.Noise):
    """Flip the samples nearest to a boundary, but to the class that they resemble least."""

    def rule(self, scores: lnray.ClassScores, setting: lnray.Setting) -> lnray.FlipRule:
        others = scores.log_posterior + 1e300 * scores.is_true
        return lnray.FlipRule(others == others.min(axis=1, keepdims=True), log_keep_weight=scores.log_gap)
