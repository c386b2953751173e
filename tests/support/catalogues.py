"""Asking a catalogue which items a request may be shown."""

from butfor.policy.eligibility import Eligibility
from butfor.policy.query import Rules


def eligible_ids(catalogue, **request):
    eligible = Eligibility(catalogue).under(Rules.of(request))
    return sorted(catalogue.ids[eligible[n]] for n in range(len(eligible)))
