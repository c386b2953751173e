"""A recommendation as its caller gets it, made from the same values as its row in the log so that they agree."""

from typing import Any

import orjson

from butfor.database.rows import Row
from butfor.serving.lists import ServedList
from butfor.serving.notes import notes_on
from butfor.serving.rows import LoggedItems, shown_items
from butfor.times import rfc3339
from butfor_service.recommendations.schemas import LoggedRecommendation

Body = dict[str, Any]  # the JSON of one list's answer

_ANSWERED_COLUMNS = "recommendation_id", "arm", "ranker", "model_version", "objective", "calibrated", "eligible"
_TRIAL_FIELDS = "possible", "chances", "trial"  # of the column `items`, if the list could have been a trial


def build_response(served: ServedList) -> Body:
    """Return the JSON answer for a list that has just been made: what was logged, with any note and explanation."""
    recommendation = served.recommendation
    body = _body(served.row, shown_items(recommendation))
    for note in notes_on(recommendation):
        add_note(body, note)
    for name, values in (recommendation.explanation or {}).items():
        for item, value in zip(body["items"], values, strict=True):
            item[name] = value
    return body


def add_note(body: Body, note: str) -> None:
    """Add a sentence to an answer's `note`, after any that it already has."""
    body["note"] = f"{body['note']}; {note}" if "note" in body else note


def build_logged_response(row: Row) -> Body:
    """Return the JSON answer for a recommendation that has been read back from the log, with its request and time."""
    logged = {name: row[name] for name in LoggedRecommendation.model_fields if name in row and name != "variant"}
    logged["timestamp"] = rfc3339(row["timestamp"])
    logged["request"] = orjson.loads(row["request"])
    items = orjson.loads(row["items"])
    logged |= {name: items[name] for name in _TRIAL_FIELDS if name in items}
    return logged | _body(row, items)


def _body(row: Row, items: LoggedItems) -> Body:
    body = {name: row[name] for name in _ANSWERED_COLUMNS}
    if row["variant"]:
        body["variant"] = row["variant"]
    columns = zip(items["item_id"], items["score"], items["propensity"], items["explored"], strict=True)
    body["items"] = [
        {"item_id": item_id, "position": position, "score": score, "propensity": propensity, "explored": explored}
        for position, (item_id, score, propensity, explored) in enumerate(columns, 1)
    ]
    return body
