"""doctor."""

import typer

from butfor_cli.terminal import Json, report

app = typer.Typer()


@app.command()
def doctor(as_json: Json = False) -> None:
    """Check the settings, database, Redis, model store, disk and clock, and say what to do. It changes nothing."""
    from butfor_cli.checks import diagnose

    found = diagnose()
    lines = []
    for check in found.checks:
        lines.append(f"{check.status:8} {check.name:12} {check.detail}")
        lines += [f"{'':21} → {check.advice}"] if check.advice else []
    report(as_json, found, "\n".join(lines))
    if not found.ok:
        raise typer.Exit(1)
