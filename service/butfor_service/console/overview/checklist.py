"""The first steps of a new installation, each with a command that can be pasted as it stands but for a file's name."""

import json
import shlex
from typing import NamedTuple

from fastapi import Request

from butfor.imports.listing import list_imports
from butfor.reports.stored import EVENTS, PLACEMENTS
from butfor.settings import Settings
from butfor_service.console.shell.reading import read_if_up
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.parts import part


class SetupStep(NamedTuple):
    """One step of setting butfor up, and whether this installation has done it."""

    title: str
    is_done: bool
    explanation: str
    command: str | None = None  # None for the last step, which the page shows as a link


async def first_steps(request: Request) -> list[SetupStep]:
    """Return the checklist for setting butfor up, from importing a catalogue to starting an experiment.

    The list is empty once there is a model and an experiment has been started, and also while the database is down.
    """
    watcher = part(request, Watcher)
    has_model = bool(watcher.controls.state.active_model)
    has_experiment = bool(watcher.controls.assigner.experiments)
    if has_model and has_experiment:
        return []
    imports = await read_if_up(request, list_imports)
    if imports is None:
        return []

    available = watcher.policies.eligibility.available.indices
    example_item = watcher.policies.catalogue.ids[available[0]] if len(available) else "an item"
    example_click = {"user_id": "trial", "type": "click", "item_id": example_item}
    has_imported_log = any(imported.kind in ("events", "impressions") for imported in imports)
    events_report = watcher.reports.get(EVENTS)
    placements_report = watcher.reports.get(PLACEMENTS)
    butfor = _butfor_command(part(request, Settings))
    return [
        SetupStep(
            title="Import your catalogue",
            is_done=len(available) > 0,
            explanation="Your shop's export of its products, or any file with an `item_id`. Give it a `title` and an "
            "`image` to see them here. With no such file, go on: the next step finds the items too.",
            command=f"{butfor} import items items.csv --snapshot",
        ),
        SetupStep(
            title="Import past orders or events",
            is_done=has_imported_log or has_model,
            explanation="An export of orders, or any file with `user_id`, `item_id`, `type` and `timestamp`.",
            command=f"{butfor} import events events.csv",
        ),
        SetupStep(
            title="Train a model",
            is_done=has_model,
            explanation="The service loads it by itself. From then on, keep `butfor train --every 1h` running: once a "
            "placement has had enough lists, they are ranked by the sales that they cause.",
            command=f"{butfor} train",
        ),
        SetupStep(
            title="Ask for a list",
            is_done=bool(placements_report and placements_report.placements),
            explanation="Your shop makes this call for each widget.",
            command=_curl_command(request, "recommendations", {"user_id": "trial", "placement": "home"}),
        ),
        SetupStep(
            title="Send what people do",
            is_done=bool(events_report and events_report.by_feedback),
            explanation="Views, clicks and every purchase, whether or not a list led to it.",
            command=_curl_command(request, "feedback", {"events": [example_click]}),
        ),
        SetupStep(
            title="Measure what it earns",
            is_done=has_experiment,
            explanation="An experiment shows a few people nothing, and compares what they spend with what the rest do.",
        ),
    ]


def _butfor_command(settings: Settings) -> str:
    """Return the start of a command that reaches this installation, from whichever folder it is run."""
    if settings.database_url:
        return "butfor"
    return f"BUTFOR_HOME={shlex.quote(str(settings.home.resolve()))} butfor"


def _curl_command(request: Request, route: str, body: object) -> str:
    """Return a command that posts this body to /v1/`route`. It names the variable of a key, never the key itself."""
    settings = part(request, Settings)
    words = ["curl", shlex.quote(f"{request.base_url}v1/{route}"), "-H 'Content-Type: application/json'"]
    if settings.api_key:
        words.append('-H "Authorization: Bearer $BUTFOR_API_KEY"')
    elif settings.admin_key:
        words.append('-H "Authorization: Bearer $BUTFOR_ADMIN_KEY"')
    words.append(f"-d {shlex.quote(json.dumps(body))}")
    return " ".join(words)
