"""The factorisation that every method shares (Bonner and Vasile, RecSys 2018, eqs. 18, 19 and 21).

    logit = ⟨u, θ⟩ + b_user + b_item + b_source + b_position + ⟨taste + A·x_user, x_item⟩

CausE keeps a control and a treatment table for the items, the users or both, and ties each pair.
The paper's scale α is fixed at 1: any other value only rescales λ.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from butfor.arrays import Floats, Ints
from butfor.model.tables import EmbeddingTables
from butfor_trainer.data.dataset import POSITIONS, SOURCES, Dataset, Impressions, Pairs
from butfor_trainer.fitting.sparse import Met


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
    """The parameters of one factorisation. Each table has rows for the ids that are `Met`."""

    def __init__(
        self, dataset: Dataset, architecture: Architecture, rate: float, seed: int, *, every_item: bool = False
    ) -> None:
        """`every_item` is for a loss that draws items from the whole catalogue."""
        super().__init__()
        self.architecture = architecture
        by_user, by_item = dataset.counts_across_ranks(dataset.impressions)
        self._met = Met(by_user), Met(by_item + every_item)
        users, items = self.sizes = len(self._met[0]), len(self._met[1])
        generator = torch.Generator().manual_seed(seed)

        def table(met: Met, seen: Floats) -> Tensor:
            noise = torch.randn(len(seen), architecture.dimensions, generator=generator)
            return 0.05 * noise[met.ids] * torch.from_numpy(seen[met.ids] > 0)[:, None]

        self.users, self.items = map(nn.Parameter, map(table, self._met, (by_user, by_item)))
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
        self._all_features = [
            torch.from_numpy(features.dense) if features else torch.zeros(len(counts), 0)
            for features, counts in zip(described, (by_user, by_item), strict=True)
        ]
        self.user_features, self.item_features = (
            features[met.ids] for features, met in zip(self._all_features, self._met, strict=True)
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
        user, item = self._met[0].row_of_id[impressions.user], self._met[1].row_of_id[impressions.item]
        if self.architecture.users == "split":
            user = np.where(uniform, user + users, user)
        if self.architecture.items != "shared":
            item = np.where(uniform, items + item * (self.architecture.items == "split"), item)
        return user, item

    def tables(self) -> tuple[Tensor, Tensor, Tensor]:
        """(users, items, offsets), such that logit = ⟨users[u], items[i]⟩ + offsets[context]."""
        user_rest = self._user_rest(slice(None), self.user_features)
        item_rest = self._item_rest(slice(None), self.item_features)
        offsets = self.source_biases[:, None] + self.position_biases
        return (
            _stacked(self.users, self.treatment_users, user_rest),
            _stacked(self.items, self.treatment_items, item_rest),
            offsets.flatten(),
        )

    def _user_rest(self, rows: slice | Ints, features: Tensor) -> Tensor:
        """The columns that follow the factors, as for `_item_rest`."""
        biases, tastes = (
            self.user_biases[rows] + features @ self.user_effects,
            self.tastes[rows] + features @ self.affinities,
        )
        return torch.column_stack([biases, torch.ones(len(biases)), tastes])

    def _item_rest(self, rows: slice | Ints, features: Tensor) -> Tensor:
        biases = self.item_biases[rows] + features @ self.item_effects
        return torch.column_stack([torch.ones(len(biases)), biases, features])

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
    def scorer(self, *, treatment: bool = False, only: Pairs | None = None) -> EmbeddingTables:
        """The control tables, or the treatment ones, without the offsets of source and position. They have a row for
        every id, or else `only` for each of some pairs."""
        wanted: list[Any] = [slice(None)] * 2 if only is None else [only.user.astype(int), only.item.astype(int)]
        sides = (self.users, self.treatment_users, self._user_rest), (self.items, self.treatment_items, self._item_rest)
        tables = []
        for (control, treated, rest), met, features, ids in zip(
            sides, self._met, self._all_features, wanted, strict=True
        ):
            rows = met.row_of_id[ids]
            if treatment and 0 < len(treated) < len(control):
                table = _stacked(control, treated, rest(slice(None), features[met.ids]))[-1].expand(len(rows), -1)
            else:
                factors = treated if treatment and len(treated) else control
                table = torch.cat([factors[rows], rest(rows, features[ids])], dim=1)
            tables.append(table.contiguous().numpy())
        return EmbeddingTables(*tables)


def _stacked(control: Tensor, treatment: Tensor, rest: Tensor) -> Tensor:
    table = torch.cat([control, rest], dim=1)
    if not len(treatment):
        return table
    shared = rest if len(treatment) == len(control) else rest.mean(0, keepdim=True)
    return torch.cat([table, torch.cat([treatment, shared], dim=1)])
