"""ELR and Co-teaching as a user would write them, with public names only."""

import torch

import lnray


class Elr(lnray.Method):
    beta: float = 0.7

    def start(self, run):
        return {"t": torch.zeros(run.members, run.classes, run.samples, device=run.device)}

    def loss(self, batch, state):
        probabilities = batch.logits.softmax(dim=1).clamp(1e-4, 1 - 1e-4)
        index = batch.index[:, None].expand_as(probabilities)
        t = self.beta * state["t"].gather(2, index) + (1 - self.beta) * probabilities.detach()
        state["t"].scatter_(2, index, t)
        return -batch.log_p + 3 * torch.log(1 - (t * probabilities).sum(dim=1))


class CoTeaching(lnray.Method):
    networks = 2
    told_noise = True

    def loss(self, batch, state):
        losses = -batch.log_p
        forget = batch.run.epsilon * min(1, batch.epoch / (0.05 * batch.run.epochs))
        keep = ((1 - forget) * losses.shape[1] + 1e-6).floor().clamp(min=1)
        batch.selected = batch.peer(losses).argsort(dim=1, stable=True).argsort(dim=1) < keep[:, None]
        return losses
