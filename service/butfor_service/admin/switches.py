"""Routes that pause and resume, and choose the active model."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from fastapi import APIRouter, Request
from pydantic import BaseModel

from butfor.database.database import Database
from butfor.database.state import read_state, set_paused
from butfor.model import promotion, registry
from butfor.reports.versions import VersionSummary
from butfor.settings import Settings
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.engines import within
from butfor_service.runtime.lanes import ADMIN_TASK
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.callers import author
from butfor_service.web.parts import part
from butfor_service.web.problems import USUAL, documented

T = TypeVar("T")

router = APIRouter(tags=["switches"], responses=USUAL)


class Paused(BaseModel):
    """Whether everyone gets the baseline."""

    paused: bool


class Active(BaseModel):
    """The version that serves arm `model`."""

    active: int


async def obeyed(request: Request, change: Callable[[Database, Settings], T]) -> T:
    """Make a change, and wait a moment for this worker to follow it."""
    database = part(request, GuardedDatabase)
    result = await database.run(ADMIN_TASK, lambda db: change(db, part(request, Settings)))
    await part(request, Watcher).catch_up((await database.admin_read(read_state)).revision)
    return result


@router.post("/v1/pause", operation_id="pause")
async def pause(request: Request) -> Paused:
    """The off switch: within two seconds everyone gets the baseline, unexplored."""
    return await _set_paused(request, True)


@router.post("/v1/resume", operation_id="resume")
async def resume(request: Request) -> Paused:
    """End a pause."""
    return await _set_paused(request, False)


async def _set_paused(request: Request, paused: bool) -> Paused:
    await obeyed(
        request, lambda database, _: within(database.write, partial(set_paused, paused=paused, by=author(request)))
    )
    return Paused(paused=paused)


@router.get("/v1/models", operation_id="list_models", response_model_exclude_unset=True)
async def list_models(request: Request) -> list[VersionSummary]:
    """Every version, oldest first."""
    return [each.summary() for each in await part(request, GuardedDatabase).admin_read(registry.versions)]


@router.post("/v1/models/{version}/promote", operation_id="promote_model", responses=documented(404, 409))
async def promote_model(version: int, request: Request) -> Active:
    """Make a version the active one, whatever the gate said. This also ends a rollback."""
    await obeyed(request, partial(promotion.promote, version=version, by=author(request)))
    return Active(active=version)


@router.post("/v1/models/rollback", operation_id="roll_back_model", responses=documented(404, 409))
async def roll_back_model(request: Request) -> Active:
    """Return to the version that the active one replaced, until a person promotes."""
    return Active(active=await obeyed(request, partial(promotion.roll_back, by=author(request))))
