"""Asking a catalogue which items a request may be shown."""

from butfor.policy.eligibility import Eligibility
from butfor.policy.request_json import parse_query


def eligible_ids(catalogue, **request):
    eligible = Eligibility(catalogue).for_query(parse_query(request))
    return sorted(catalogue.ids[eligible[n]] for n in range(len(eligible)))
