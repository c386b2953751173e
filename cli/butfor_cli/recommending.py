"""recommend."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from butfor.errors import ButforError
from butfor.files.options import ReadOptions
from butfor.settings import Objective
from butfor_cli.file_options import reads_a_file
from butfor_cli.terminal import Json, ModelOption, opened, print_frames, warn

if TYPE_CHECKING:
    import polars as pl

    from butfor.database.rows import Row
    from butfor.serving.campaign import Campaign

app = typer.Typer()

USERS_AT_ONCE = 500


@app.command()
@reads_a_file()
def recommend(
    options: ReadOptions,
    users: Annotated[Path | None, typer.Option(help="A file with user_id; every known user by default.")] = None,
    k: Annotated[int | None, typer.Option("--k", min=1, max=100, help="The placement's, or 10, by default.")] = None,
    model: ModelOption = None,
    objective: Annotated[
        Objective | None, typer.Option(help="The placement's, or BUTFOR_OBJECTIVE, by default.")
    ] = None,
    placement: Annotated[str | None, typer.Option(help="Obey the rules of this stored placement.")] = None,
    log: Annotated[
        str | None,
        typer.Option(metavar="CAMPAIGN", help="Obey arms, explore, enrol and log: each person once under this name."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Each user's top k as CSV. Without --log, nothing is explored and nothing logged."""
    from butfor.files import columns
    from butfor.files.reader import FileReader
    from butfor.imports.staging import stage
    from butfor.serving.campaign import Campaign

    if log is not None and not 0 < len(log) <= 256:
        raise typer.BadParameter("must be 1 to 256 characters", param_hint="--log")
    flags = {"k": k, "objective": objective, "placement": placement}
    with opened() as (settings, database), ExitStack() as stack:
        if log:
            stack.enter_context(database.lock("campaign"))
        campaign = Campaign(database, settings, {n: v for n, v in flags.items() if v is not None}, model, log)
        if campaign.placement.fields.get("mode") == "rerank":
            raise ButforError(f"the placement {placement!r} reranks a request's candidates, and here there are none")
        if users:  # checked whole, before anyone is logged
            staged = stack.enter_context(stage(FileReader(users, columns.USERS, options)))
            ids: Iterator[str] = (id_ for frame in staged.frames(["user_id"]) for id_ in frame["user_id"])
        else:
            ids = _known_users(campaign)
        arms = Counter[str]()
        lists = campaign.lists(iter(lambda: list(islice(ids, USERS_AT_ONCE)), []))
        print_frames(_frames(campaign, lists, arms, logged=bool(log)), as_json)
    for note in campaign.notes:
        warn(f"Note: {note}.")
    if log:
        shares = ", ".join(f"{count:,} in arm {arm}" for arm, count in arms.most_common())
        warn(f"The campaign has {shares or 'nobody'}." + " The holdout gets no rows." * ("holdout" in arms))


def _known_users(campaign: "Campaign") -> Iterator[str]:
    from butfor.times import NEVER

    if (model := campaign.policies.model) is None:
        raise ButforError("there is no model, and so no known user: name them with --users FILE, or run `butfor train`")
    return (id_ for id_ in model.users if campaign.controls.tombstones.erased_at(id_) == NEVER)


def _frames(
    campaign: "Campaign", chunks: Iterable[Sequence["Row"]], arms: Counter[str], *, logged: bool
) -> Iterator["pl.DataFrame"]:
    """A row for each item, with a column for each attribute that the placement includes. It counts the `arms`."""
    import polars as pl

    from butfor.catalogue.attributes import to_cell
    from butfor.files.cells import CLASHING
    from butfor.serving.campaign import impressions_in

    of_list = ("arm", "recommendation_id") if logged else ()
    schema = {"user_id": str, "position": int, "item_id": str, "score": float, **dict.fromkeys(of_list, str)}
    headers = {name: CLASHING * (name in schema) + name for name in campaign.placement.fields.get("include", ())}
    yield pl.DataFrame(schema=schema | dict.fromkeys(headers.values(), str))
    for lists in chunks:
        arms.update(row["arm"] for row in lists)
        rows = [(row["user_id"], *item, *map(row.get, of_list)) for row in lists for item in impressions_in(row)]
        frame = pl.DataFrame(rows, schema, orient="row")
        if headers:
            ids = frame["item_id"].unique().to_list()
            cells = [
                (id_, *(to_cell(each.get(name)) for name in headers))
                for id_, each in zip(ids, campaign.included(ids), strict=True)
            ]
            described = pl.DataFrame(cells, dict.fromkeys(["item_id", *headers.values()], str), orient="row")
            frame = frame.join(described, on="item_id", maintain_order="left")
        yield frame
