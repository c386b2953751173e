"""A recommendation as the caller gets it. It is made from what its row in the log is, so the two cannot differ."""

from typing import Any

import orjson

from butfor.database.rows import Row
from butfor.policy.policy import RecommendedList
from butfor.serving.asking import Asked
from butfor.serving.notes import notes
from butfor.serving.rows import ITEM_FIELDS, LoggedItems
from butfor.times import rfc3339
from butfor_service.recommendations.schemas import LoggedRecommendation

Body = dict[str, Any]  # of an answer

_ANSWERED = "recommendation_id", "arm", "ranker", "model_version", "objective", "calibrated", "eligible"


def response(asked: Asked, recommendation: RecommendedList, row: Row, items: LoggedItems) -> Body:
    """The body of a fresh answer: what was logged, with any note and explanation."""
    body = _body(row, items)
    for note in notes(asked, recommendation):
        add_note(body, note)
    for name, values in (recommendation.explanation or {}).items():
        for item, value in zip(body["items"], values, strict=True):
            item[name] = value
    return body


def add_note(body: Body, note: str) -> None:
    """After any that it has."""
    body["note"] = f"{body['note']}; {note}" if "note" in body else note


def logged_response(row: Row) -> Body:
    """The body for a recommendation that is read back from the log."""
    logged = {name: row[name] for name in LoggedRecommendation.model_fields if name in row and name != "variant"}
    logged |= {"timestamp": rfc3339(row["timestamp"]), "request": orjson.loads(row["request"])}
    return logged | _body(row, orjson.loads(row["items"]))


def _body(row: Row, items: LoggedItems) -> Body:
    body = {name: row[name] for name in _ANSWERED}
    if row["variant"]:
        body["variant"] = row["variant"]
    body["items"] = [
        {"item_id": id_, "position": n, "score": score, "propensity": chance, "explored": explored}
        for n, (id_, score, chance, explored) in enumerate(zip(*map(items.__getitem__, ITEM_FIELDS), strict=True), 1)
    ]
    return body
