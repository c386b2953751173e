"""Fitting the network that scores candidates, by a softmax over each cut's items.

It starts from rules of thumb, and keeps to them until held-out people show that it has learned better. So a log of
200 rows still gets a sensible order.
"""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from butfor.arrays import Ints
from butfor.organic.features import FEATURES
from butfor.organic.organic import ScoringNetwork
from butfor_trainer.organic.examples import Examples

RULES_OF_THUMB = {
    "person/long_run/share": 1.0,
    "visit/last_visit/share": 1.0,
    "follows/last_step/share": 1.0,
    "own/recent_visits": 1.5,
    "own/visits": 3.0,
    "alike/last_visit/exact": 1.5,
    "item/in_season": 0.5,
}
UNITS = 64, 32
# With fewer cuts the hidden layers stay off. They would learn the accidents of the folds' small tables, which held-out
# people share and so cannot expose, and which the tables that serve do not have.
CUTS_FOR_LAYERS = 2000
CUTS_AT_ONCE = 128
PASSES = 4
FEWEST_STEPS = 300
CHECKS = 10
LEARNING_RATE = 0.01
# A softmax fixes scores only up to a constant. Holding their total near 1 makes each a log chance by itself, so that
# serving needs no sum over the catalogue (Devlin and others, 2014).
NORMALISING = 0.1


class _Layers(nn.Module):
    """`ScoringNetwork` for training, on standardised features."""

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        self.lowest, self.highest = sample.amin(0), sample.amax(0)
        self.mean, self.scale = sample.mean(0), 1 / sample.std(0, correction=0).clamp(min=0.05)
        self.linear = nn.Parameter(torch.tensor([RULES_OF_THUMB.get(name, 0.0) for name in FEATURES]))
        self.first, self.second, self.last = (
            nn.Linear(len(FEATURES), UNITS[0]),
            nn.Linear(*UNITS),
            nn.Linear(UNITS[1], 1),
        )
        nn.init.zeros_(self.last.weight)

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.first((features - self.mean) * self.scale).relu_()
        scores: Tensor = self.last(self.second(hidden).relu_())[..., 0] + features @ self.linear
        return scores

    def network(self) -> ScoringNetwork:
        first = self.first.weight.T * self.scale[:, None]
        arrays = (
            *(self.linear, self.lowest, self.highest, first, self.first.bias - self.mean @ first),
            *(self.second.weight.T, self.second.bias, self.last.weight[0], self.last.bias),
        )
        return ScoringNetwork(*(np.ascontiguousarray(each.detach().numpy()) for each in arrays))


def fit_network(examples: Examples, seed: int) -> ScoringNetwork:
    """It stops where the loss on a tenth of the people is lowest."""
    features, came_next, ln_weights = map(
        torch.from_numpy, (examples.features, examples.came_next, examples.ln_weights)
    )
    rng = np.random.default_rng(seed)
    is_held_out = np.unique(examples.person, return_inverse=True)[1] % 10 == 0
    held_out, fitted = np.flatnonzero(is_held_out)[:4000], np.flatnonzero(~is_held_out)
    some = rng.permutation(len(features))[:4000]
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        layers = _Layers(features[some][ln_weights[some].isfinite()].float())

    def losses(cuts: Ints) -> tuple[Tensor, Tensor]:
        scores = layers(features[cuts].float())
        ln_total = (scores + ln_weights[cuts]).logsumexp(1)
        return ln_total - (scores * came_next[cuts]).sum(1) / came_next[cuts].sum(1), ln_total

    @torch.no_grad()
    def measured(cuts: Ints) -> Tensor:
        """`losses`, a batch at a time, so that memory is bounded."""
        return torch.hstack([torch.stack(losses(each)) for each in np.array_split(cuts, len(cuts) // CUTS_AT_ONCE + 1)])

    layers.last.bias.data -= measured(some)[1].mean()
    best, start = copy.deepcopy(layers), measured(held_out)[0]
    if len(held_out) < 10 or not len(fitted):
        return best.network()

    layers.last.weight.requires_grad_(len(features) >= CUTS_FOR_LAYERS)
    steps = max(PASSES * len(fitted) // CUTS_AT_ONCE, FEWEST_STEPS) // CHECKS * CHECKS
    optimiser = torch.optim.AdamW(layers.parameters(), LEARNING_RATE, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, steps, pct_start=0.1, cycle_momentum=False)
    best_gain = 0.0
    for step in range(1, steps + 1):
        loss, ln_total = losses(rng.choice(fitted, min(CUTS_AT_ONCE, len(fitted)), replace=False))
        optimiser.zero_grad()
        (loss + NORMALISING * ln_total**2).mean().backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        schedule.step()
        if step % (steps // CHECKS) == 0:
            gains = start - measured(held_out)[0]
            if float(gains.mean()) > max(best_gain, float(gains.std()) / len(gains) ** 0.5):
                best, best_gain = copy.deepcopy(layers), float(gains.mean())
    return best.network()
