"""What an experiment is to compare, among whom: its arms and shares, and how they share the risk of a false verdict."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

from pydantic import ValidationError

from butfor.errors import InvalidError
from butfor.ids import MAX_ID_LENGTH
from butfor.reports.experiments import Variant
from butfor.statistics.sequential import ALPHA
from butfor.times import DAY

USUAL_ARMS = "model", "baseline", "holdout"
MAX_VARIANTS, MAX_SEGMENTS, MAX_PLACEMENTS = 8, 5, 100


@dataclass(frozen=True, kw_only=True)
class Design:
    """The terms that `experiment start` takes. Only `traffic` ever changes."""

    holdout: float = 0.1
    baseline: float = 0
    variants: Sequence[Variant] = ()
    placements: Sequence[str] = ()  # none stands for all
    segments: Sequence[str] = ()
    traffic: float = 1
    horizon: int = 7 * DAY
    planned_users: int = 100_000
    aa: bool = False  # users are split as usual, but all are served as arm `model`
    stop_if_worse: bool = False

    @property
    def shares(self) -> dict[str, float]:
        """The share of its people in each arm that has any."""
        others = {"baseline": self.baseline, "holdout": self.holdout} | {v.name: v.share for v in self.variants}
        shares = {"model": round(1 - sum(others.values()), 12)} | others
        return {arm: share for arm, share in shares.items() if share > 0}

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """What is compared: the usual arms with each other, and each variant with each of them."""
        usual = [arm for arm in USUAL_ARMS if arm in self.shares]
        return [*combinations(usual, 2), *product((variant.name for variant in self.variants), usual)]

    @property
    def alpha(self) -> float:
        """Each pair's chance of a false verdict on a metric. With variants or segments the pairs share the 5%, and
        half of it is left for the segments."""
        if not (self.variants or self.segments):
            return ALPHA
        return ALPHA / len(self.pairs) / (2 if self.segments else 1)

    def covers(self, placement: str | None) -> bool:
        """Whether a request at this placement has a part in it."""
        return not self.placements or placement in self.placements

    def overlaps(self, other: "Design") -> bool:
        """Whether some placement has a part in both."""
        return not self.placements or any(map(other.covers, self.placements))

    def check(self) -> None:
        """Refuse terms that cannot be run, or leave nothing to compare."""
        names = [variant.name for variant in self.variants]
        for flag, given, most in (
            ("--variant", names, MAX_VARIANTS),
            ("--segment", self.segments, MAX_SEGMENTS),
            ("--placement", self.placements, MAX_PLACEMENTS),
        ):
            if len(given) > most or len(set(given)) < len(given):
                raise InvalidError(f"{flag} takes at most {most} names, each of them once")
            if not all(0 < len(name) <= MAX_ID_LENGTH and name.isprintable() for name in given):
                raise InvalidError(f"{flag} takes a name of 1 to {MAX_ID_LENGTH} printable characters")
        if taken := {name.lower() for name in names}.intersection(USUAL_ARMS):
            raise InvalidError(f"--variant cannot be called {min(taken)!r}, which is another arm's name")
        of_variants = [variant.share for variant in self.variants]
        shares_fit = self.holdout >= 0 and self.baseline >= 0 and all(share > 0 for share in of_variants)
        if not (shares_fit and 0 < round(self.holdout + self.baseline + sum(of_variants), 12) < 1):
            raise InvalidError(
                "--holdout, --baseline and each --variant are shares, such as 0.1, that must add up to more than 0 and "
                "less than 1; arm model gets the rest"
            )
        check_traffic(self.traffic)
        if self.stop_if_worse and not (self.baseline or self.holdout):
            raise InvalidError("--stop-if-worse needs a --baseline or a --holdout to be worse than")


def check_traffic(traffic: float) -> None:
    """Refuse what is no share."""
    if not 0 < traffic <= 1:
        raise InvalidError("the traffic is a share above 0 and at most 1, such as 0.1 for 10%")


def parse_variant(spec: str) -> Variant:
    """From text such as `next:0.2:model=7`."""
    usage = (
        f"--variant {spec!r} is not NAME:SHARE:model=VERSION or NAME:SHARE:objective=OBJECTIVE, "
        "as in next:0.2:model=7 or causal:0.3:objective=incremental"
    )
    if not (match := re.fullmatch(r"([^:]+):([^:]+)((?:[:,](?:model|objective)=[^:,]+)*)", spec)):
        raise InvalidError(usage)
    try:
        return Variant.model_validate(
            {"name": match[1], "share": match[2], **dict(re.findall(r"(\w+)=([^:,]+)", match[3]))}
        )
    except ValidationError as error:
        fault = error.errors()[0]
        raise InvalidError(f"{usage}. Its {fault['loc'][0]}: {fault['msg']}") from None
