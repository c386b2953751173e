"""Where to cut people's logs, so that the network learns every kind of question that it will be asked."""

import numpy as np

from butfor.arrays import Bools, Floats, Ints
from butfor.organic.histories import VISIT_GAP
from butfor_trainer.data.timeline import Cuts, Timeline

MOST_FROM_ONE_PERSON = 30  # of each kind, on average, so that a bot or a wholesaler does not speak for all
FORGOTTEN = 0.15
STRANGERS = 0.1  # as many cuts with no history as this share of the others


def draw_cuts(timeline: Timeline, among: Bools, most: int, rng: np.random.Generator) -> Cuts:
    """Up to `most` cuts, just before events that are `among` these. They are between visits, between the steps of a
    visit and inside orders, in equal parts as far as the log has them. Later ones are likelier."""
    events, people, visits, steps = timeline.events, timeline.people, timeline.visits, timeline.steps
    places, among = np.arange(len(events)), among & ~events.prompted
    lateness = np.sort(events.timestamp).searchsorted(events.timestamp, "right")
    kinds = [
        (among & visits.starts & ~people.starts) * 1.0,
        (among & steps.starts & ~visits.starts) * 1.0,
        (among & ~steps.starts) * 0.5 / np.maximum(places - steps.first, 1),  # most baskets are small when asked about
    ]
    chances = [_capped(kind, people.number) for kind in kinds]
    drawn, left = {}, most
    for done, n in enumerate(np.argsort([each.sum() for each in chances])):
        drawn[n] = _draw(chances[n] * lateness, min(round(chances[n].sum()), left // (len(kinds) - done)), rng)
        left -= len(drawn[n])
    inside = np.concatenate([drawn[1], drawn[2]])
    returns = np.append(drawn[0], drawn[0][:left])  # they are few and matter most, so each is asked at two moments
    arrivals = _draw(
        _capped(among & visits.starts, people.number) * lateness, max(round(STRANGERS * (most - left)), 100), rng
    )

    # An email is written some time before the visit that it hopes for.
    left_at, back_at = events.timestamp[returns - 1] + VISIT_GAP + 1, events.timestamp[returns]
    ahead = ((back_at - left_at) * np.maximum(rng.uniform(-1, 1, len(returns)), 0)).astype(np.int64)
    # A returning customer may be on a fresh cookie, with only the end of their history.
    lengths = returns - people.first[returns]
    lengths = np.where(
        rng.random(len(returns)) < FORGOTTEN, np.rint(lengths ** rng.random(len(returns))), lengths
    ).astype(int)
    as_stranger = rng.random(len(inside)) < 0.5
    firsts = np.where(as_stranger, visits.first[inside], people.first[inside])
    return Cuts.joined(
        Cuts(returns - lengths, returns, visits.end[returns], back_at - ahead, events.linked[returns]),
        Cuts(firsts, inside, steps.end[inside], events.timestamp[inside], events.linked[inside]),
        Cuts(arrivals, arrivals, visits.end[arrivals], events.timestamp[arrivals], events.linked[arrivals]),
    )


def _capped(chances: Floats, people: Ints) -> Floats:
    totals = np.bincount(people, chances)[people]
    capped: Floats = chances * MOST_FROM_ONE_PERSON / np.maximum(totals, MOST_FROM_ONE_PERSON)
    return capped


def _draw(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Without replacement (Efraimidis and Spirakis, 2006)."""
    possible = np.flatnonzero(weights)
    return possible[np.argsort(rng.exponential(size=len(possible)) / weights[possible])[:count]]
