"""The form for a new experiment. Its shares are in percent."""

from typing import Annotated

from pydantic import BaseModel, Field

from butfor.errors import InvalidError
from butfor.experiments.design import Design
from butfor.experiments.planning import plan
from butfor.reports.experiments import Plan, Visitors
from butfor_service.admin.experiments import NewExperiment
from butfor_service.console.shell.typed_lists import names

LABELS = {
    "name": "Name",
    "holdout": "Shown nothing",
    "baseline": "Old recommender",
    "variants": "Variants",
    "traffic": "People who take part",
    "placements": "Placements",
    "segments": "Also compare by",
    "horizon": "Follow each person for",
    "lift": "Smallest gain worth finding",
    "conversion": "People who buy",
    "users_per_day": "New people a day",
}

Percent = Annotated[float, Field(ge=0, le=100)]


class VariantRow(BaseModel):
    """One more group."""

    name: str = ""
    share: str = ""
    model: str = ""
    objective: str = ""


class _VariantShare(BaseModel):
    share: Annotated[Percent, Field(gt=0)]


class _Numbers(BaseModel):
    holdout: Percent = 0
    baseline: Percent = 0
    variants: list[_VariantShare]
    traffic: Annotated[Percent, Field(ge=0.001)] = 100
    lift: Annotated[float, Field(ge=0.01, le=1000)] = 10
    conversion: Annotated[float, Field(ge=0.0001, lt=100)] | None = None
    users_per_day: Annotated[float, Field(ge=1, le=1e9)] | None = None


class ExperimentDraft(BaseModel):
    """As it was typed. Its methods raise ValidationError or ButforError for what is wrong with it."""

    name: str = ""
    holdout: str = "10"
    baseline: str = "0"
    variants: dict[int, VariantRow] = {}
    traffic: str = "100"
    placements: str = ""
    segments: str = ""
    horizon: str = "7d"
    stop_if_worse: bool = False
    aa: bool = False
    lift: str = "10"
    conversion: str = ""
    users_per_day: str = ""

    def experiment(self, planned_users: int = Design.planned_users) -> NewExperiment:
        """As the API takes it."""
        numbers = self._numbers()
        if not 0 < round(numbers.holdout + numbers.baseline + sum(each.share for each in numbers.variants), 9) < 100:
            raise InvalidError("the other groups must add up to more than 0% and less than 100%: butfor gets the rest")
        if self.stop_if_worse and not (numbers.holdout or numbers.baseline):
            raise InvalidError("to be stopped if worse, a group needs the old recommender or no lists to compare with")
        variants = [
            row.model_dump(exclude_defaults=True) | {"share": each.share / 100}
            for row, each in zip(self._variants, numbers.variants, strict=True)
        ]
        shares = {name: getattr(numbers, name) / 100 for name in ("holdout", "baseline", "traffic")}
        listed = {"variants": variants, "placements": names(self.placements), "segments": names(self.segments)}
        as_typed = self.model_dump(include={"horizon", "stop_if_worse", "aa"})
        found = NewExperiment.model_validate(
            {
                "name": self.name or "unnamed",
                "planned_users": min(planned_users, 10**12),
                **shares,
                **listed,
                **as_typed,
            }
        )
        found.design().check()
        return found

    def plan(self, visitors: Visitors | None) -> Plan | None:
        """None if neither the form nor the log gives a share of buyers that could rise so much."""
        numbers, design = self._numbers(), self.experiment().design()
        visitors = visitors or Visitors(horizon=design.horizon)
        if visitors.horizon != design.horizon:
            visitors = visitors.model_copy(update={"conversion": None})
        lift, bought = numbers.lift / 100, visitors.conversion
        if not bought and visitors.buyers_per_day and numbers.users_per_day:
            bought = visitors.buyers_per_day / numbers.users_per_day
        if not (bought := numbers.conversion / 100 if numbers.conversion else bought) or bought * (1 + lift) >= 1:
            return None
        return plan(design, visitors, lift=lift, conversion=bought, users_per_day=numbers.users_per_day)

    @property
    def _variants(self) -> list[VariantRow]:
        return [row for row in self.variants.values() if row != VariantRow()]

    def _numbers(self) -> _Numbers:
        typed = {name: text for name, text in self if text != ""}
        return _Numbers.model_validate(typed | {"variants": [row.model_dump() for row in self._variants]})
