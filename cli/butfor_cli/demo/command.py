"""The command `butfor demo`."""

import signal
import sys
from typing import Annotated

import typer

from butfor_cli.terminal import Json

app = typer.Typer()


@app.command()
def demo(
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    exit_: Annotated[bool, typer.Option("--exit", help="Stop when done, instead of serving on.")] = False,
    seed: Annotated[
        int | None, typer.Option(min=0, help="Draw this shop, and repeat its visits. It is slower.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show on a simulated shop, in a home of its own, which lists earn and which only get clicks."""
    from butfor_cli.demo import story

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that the service is stopped too
    story.run(port, seed, keep_serving=not exit_, as_json=as_json)
