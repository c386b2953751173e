"""ope and drift."""

from pathlib import Path
from typing import Annotated

import typer

from butfor_cli.console import Json, ModelOption, opened, print_json, say, table, warn

app = typer.Typer()


@app.command()
def ope(
    model: ModelOption = None,
    policy: Annotated[
        Path | None, typer.Option(help="A file of item_id,position,probability.")
    ] = None,
    unseen: Annotated[
        bool, typer.Option("--unseen", help="Only impressions since the model was trained.")
    ] = False,
    as_json: Json = False,
) -> None:
    """The reward per impression that a model or a fixed policy would have earned on the log."""
    from butfor.model.store import ModelStore
    from butfor.offpolicy.evaluation import evaluate_policy
    from butfor.offpolicy.policies import FixedPolicy, ModelPolicy
    from butfor.storage import registry

    if policy and (model is not None or unseen):
        raise typer.BadParameter("cannot go with --model or --unseen", param_hint="--policy")
    with opened() as (settings, database), database.read() as connection:
        if policy:
            found = evaluate_policy(connection, FixedPolicy(policy), settings.reward_rule)
        else:
            loaded = ModelStore(settings).load(registry.find(connection, model))
            watermark = loaded.manifest.watermark
            found = evaluate_policy(
                connection,
                ModelPolicy(connection, loaded),
                settings.reward_rule,
                since=watermark if unseen else None,
                trained_until=watermark,
            )
    for note in found["notes"]:
        warn(note)
    if as_json:
        return print_json(found)
    say(
        f"{found['rows']:,} impressions with a reward rate of {found['logged_reward_rate']:.4g}; "
        f"effective sample size {found['effective_sample_size']:,.1f}.\n"
    )
    if found["ips"]:
        table(
            ["estimator", "estimate", "low (95%)", "high"],
            ([name, *found[name].values()] for name in ("ips", "clipped_ips", "snips", "dr")),
        )
    return say(f"No confident figure: {found['reason']}.") if found["reason"] else None
