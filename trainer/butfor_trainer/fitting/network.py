"""The factorisation that every method shares (Bonner and Vasile, RecSys 2018, eqs. 18, 19 and 21).

    logit = ⟨u, θ⟩ + b_user + b_item + b_source + b_position + ⟨taste + A·x_user, x_item⟩

CausE keeps a control and a treatment table for the items, the users or both, and ties each pair.
The paper's scale α is fixed at 1: any other value only rescales λ.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from butfor.arrays import Ints
from butfor.model.scorer import Scorer
from butfor_trainer.data.dataset import POSITIONS, SOURCES, Dataset, Impressions


@dataclass(frozen=True)
class Architecture:
    """Which parts a method has. An `averaged` side has one treatment vector for all of S_t."""

    users: Literal["shared", "split"] = "shared"
    items: Literal["shared", "split", "averaged"] = "shared"
    dimensions: int = 16
    positions: bool = False
    attributes: bool = False
    tie: Literal["l1", "l2"] = "l1"


@dataclass(frozen=True)
class Penalties:
    """The regularisation's weights. Each weighs a sum against the summed loss: ½λ‖·‖², or λ‖·‖₁ for an L1 tie."""

    factors: float
    biases: float = 1.5
    tie: float = 1.0
    tastes: float = 4.0
    attributes: float = 30.0


class Network(nn.Module):
    """The parameters of one factorisation. Each table has a last row for the unknown id."""

    def __init__(self, dataset: Dataset, architecture: Architecture, rate: float, seed: int) -> None:
        super().__init__()
        self.architecture = architecture
        users, items = self.sizes = len(dataset.users) + 1, len(dataset.items) + 1
        generator = torch.Generator().manual_seed(seed)

        def table(rows: int, seen: np.ndarray) -> Tensor:
            noise = torch.randn(rows, architecture.dimensions, generator=generator)
            return 0.05 * noise * torch.from_numpy(seen > 0)[:, None]

        by_user, by_item = dataset.counts_across_ranks(dataset.impressions)
        self.users = nn.Parameter(table(users, by_user))
        self.items = nn.Parameter(table(items, by_item))
        self.treatment_users = self._treatment(self.users, architecture.users)
        self.treatment_items = self._treatment(self.items, architecture.items)
        self.shape = users + len(self.treatment_users), items + len(self.treatment_items)
        self.user_biases = nn.Parameter(torch.zeros(users))
        self.item_biases = nn.Parameter(torch.zeros(items))
        self.source_biases = nn.Parameter(torch.full((len(SOURCES),), float(np.log(rate / (1 - rate)))))
        self.position_biases = nn.Parameter(torch.zeros(POSITIONS), architecture.positions)

        described = [
            side if architecture.attributes else None for side in (dataset.user_features, dataset.item_features)
        ]
        self.user_features, self.item_features = (
            torch.from_numpy(features.dense) if features else torch.zeros(rows, 0)
            for features, rows in zip(described, self.sizes, strict=True)
        )
        user_width, item_width = self.user_features.shape[1], self.item_features.shape[1]
        self.tastes = nn.Parameter(torch.zeros(users, item_width))
        self.affinities = nn.Parameter(torch.zeros(user_width, item_width))
        self.user_effects = nn.Parameter(torch.zeros(user_width))
        self.item_effects = nn.Parameter(torch.zeros(item_width))

    @staticmethod
    def _treatment(control: Tensor, form: str) -> nn.Parameter:
        tables = {"shared": control[:0], "split": control, "averaged": control[:1] * 0}
        return nn.Parameter(tables[form].detach().clone())

    def rows(self, impressions: Impressions) -> tuple[Ints, Ints]:
        """Where each impression stands in `tables`, whose treatment rows come last."""
        uniform, (users, items) = impressions.uniform, self.sizes
        user, item = impressions.user, impressions.item
        if self.architecture.users == "split":
            user = np.where(uniform, user + users, user)
        if self.architecture.items != "shared":
            item = np.where(uniform, items + item * (self.architecture.items == "split"), item)
        return user, item

    def tables(self) -> tuple[Tensor, Tensor, Tensor]:
        """(users, items, offsets), such that logit = ⟨users[u], items[i]⟩ + offsets[context]."""
        user_biases = self.user_biases + self.user_features @ self.user_effects
        item_biases = self.item_biases + self.item_features @ self.item_effects
        tastes = self.tastes + self.user_features @ self.affinities
        user_rest = torch.column_stack([user_biases, torch.ones(len(tastes)), tastes])
        item_rest = torch.column_stack([torch.ones(len(item_biases)), item_biases, self.item_features])
        offsets = self.source_biases[:, None] + self.position_biases
        return (
            _stacked(self.users, self.treatment_users, user_rest),
            _stacked(self.items, self.treatment_items, item_rest),
            offsets.flatten(),
        )

    @torch.no_grad()
    def add_penalty_gradients(self, penalties: Penalties) -> None:
        """Add the regularisation's gradients to the loss's."""
        tied = (self.users, self.treatment_users), (self.items, self.treatment_items)
        for weight, parameters in (
            (penalties.factors, (*tied[0], *tied[1])),
            (penalties.biases, (self.user_biases, self.item_biases, self.position_biases)),
            (penalties.tastes, (self.tastes,)),
            (penalties.attributes, (self.affinities, self.user_effects, self.item_effects)),
        ):
            for parameter in parameters:
                if parameter.grad is not None:
                    parameter.grad.add_(parameter, alpha=weight)
        for control, treatment in tied:
            if control.grad is not None and treatment.grad is not None and len(treatment):
                gap = treatment - control
                pull = gap.sign_() if self.architecture.tie == "l1" else gap
                control.grad.sub_(pull, alpha=penalties.tie)
                treatment.grad.add_(pull.sum_to_size(treatment.shape), alpha=penalties.tie)

    @torch.no_grad()
    def scorer(self, *, treatment: bool = False) -> Scorer:
        """The control tables, or the treatment ones, without the offsets of source and position."""
        sides = []
        for table, rows in zip(self.tables()[:2], self.sizes, strict=True):
            chosen = table[rows:] if treatment and len(table) > rows else table[:rows]
            sides.append(chosen.expand(rows, -1).contiguous().numpy())
        return Scorer(*sides)


def _stacked(control: Tensor, treatment: Tensor, rest: Tensor) -> Tensor:
    table = torch.cat([control, rest], dim=1)
    if not len(treatment):
        return table
    shared = rest if len(treatment) == len(control) else rest.mean(0, keepdim=True)
    return torch.cat([table, torch.cat([treatment, shared], dim=1)])
