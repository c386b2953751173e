"""A queue of positions by their priorities, for compiled loops that need only the highest few of many.

The priorities are in groups, whose winners are kept. With `heapq`, lists took two thirds as long again to fill, since
most of a heap is built and then never used.
"""

from typing import NamedTuple

import numpy as np

from butfor.arrays import Floats

GONE = -np.inf  # the priority of a position that is out of the queue
_GROUP_SIZE = 16


class Tournament(NamedTuple):
    """A priority queue of an array's positions, in which the highest is found by comparing groups' winners.

    `priorities` has each position's priority, and `winners` has the highest priority in each group of adjacent
    positions.
    """

    priorities: Floats
    winners: Floats


def new_tournament(priorities: Floats) -> Tournament:
    """Return a queue of the positions of these priorities, none of which may be NaN."""
    group_count = len(priorities) // _GROUP_SIZE + 1
    tournament = Tournament(np.full(group_count * _GROUP_SIZE, GONE), np.empty(group_count))
    for position, priority in enumerate(priorities):
        tournament.priorities[position] = priority
    for group in range(group_count):
        _find_winner(tournament, group)
    return tournament


def leader(tournament: Tournament) -> int:
    """Return the position with the highest priority, which is GONE if the queue is empty. Of equals, the first wins."""
    group = _first_highest(tournament.winners, 0, len(tournament.winners))
    return _first_highest(tournament.priorities, group * _GROUP_SIZE, _GROUP_SIZE)


def set_priority(tournament: Tournament, position: int, priority: float) -> None:
    """Give a position another priority."""
    tournament.priorities[position] = priority
    _find_winner(tournament, position // _GROUP_SIZE)


def _find_winner(tournament: Tournament, group: int) -> None:
    highest = GONE
    for offset in range(_GROUP_SIZE):
        highest = max(highest, tournament.priorities[group * _GROUP_SIZE + offset])
    tournament.winners[group] = highest


def _first_highest(numbers: Floats, first: int, count: int) -> int:
    """Return the position of the highest in a run of numbers. Two passes are quicker than one that has to branch."""
    highest = GONE
    for offset in range(count):
        highest = max(highest, numbers[first + offset])
    position = first
    while numbers[position] < highest:
        position += 1
    return position
