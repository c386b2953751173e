"""The first steps, each as a command that can be pasted as it stands but for a file's name."""

import json
import shlex
from typing import NamedTuple

from fastapi import Request

from butfor.imports.listing import list_imports
from butfor.reports.stored import EVENTS, PLACEMENTS
from butfor.settings import Settings
from butfor_service.console.shell.reading import if_up
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.parts import part


class Step(NamedTuple):
    """One of them."""

    title: str
    is_done: bool
    why: str
    command: str | None = None  # the last step is a link


async def first_steps(request: Request) -> list[Step]:
    """Empty once there is a model, and an experiment has been started."""
    watcher, settings = part(request, Watcher), part(request, Settings)
    state, experiments = watcher.controls.state, watcher.controls.assigner.experiments
    if (state.active_model and experiments) or (imports := await if_up(request, list_imports)) is None:
        return []
    catalogue, available = watcher.policies.catalogue, watcher.policies.eligibility.available.indices
    events, lists = watcher.reports.get(EVENTS), watcher.reports.get(PLACEMENTS)
    has_past = any(each.kind in ("events", "impressions") for each in imports)
    butfor = "butfor" if settings.database_url else f"BUTFOR_HOME={shlex.quote(str(settings.home.resolve()))} butfor"
    key = ' -H "Authorization: Bearer $BUTFOR_API_KEY"' if settings.api_key else ""
    key = key or ' -H "Authorization: Bearer $BUTFOR_ADMIN_KEY"' * bool(settings.admin_key)

    def curl(path: str, body: object) -> str:
        url = shlex.quote(f"{request.base_url}v1/{path}")
        return f"curl {url} -H 'Content-Type: application/json'{key} -d {shlex.quote(json.dumps(body))}"

    click = {
        "user_id": "trial",
        "type": "click",
        "item_id": catalogue.ids[available[0]] if len(available) else "an item",
    }
    return [
        Step(
            "Import your catalogue",
            bool(len(available)),
            "Your shop's export of its products, or any file with an `item_id`. Give it a `title` and an `image` to "
            "see them here. With no such file, go on: the next step finds the items too.",
            f"{butfor} import items items.csv --snapshot",
        ),
        Step(
            "Import past orders or events",
            has_past or bool(state.active_model),
            "An export of orders, or any file with `user_id`, `item_id`, `type` and `timestamp`.",
            f"{butfor} import events events.csv",
        ),
        Step("Train a model", bool(state.active_model), "The service loads it by itself.", f"{butfor} train"),
        Step(
            "Ask for a list",
            bool(lists and lists.placements),
            "Your shop makes this call for each widget.",
            curl("recommendations", {"user_id": "trial", "placement": "home"}),
        ),
        Step(
            "Send what people do",
            bool(events and events.by_feedback),
            "Views, clicks and every purchase, whether or not a list led to it.",
            curl("feedback", {"events": [click]}),
        ),
        Step(
            "Measure what it earns",
            bool(experiments),
            "An experiment shows a few people nothing, and compares what they spend with what the rest do.",
        ),
    ]
