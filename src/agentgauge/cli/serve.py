"""`agentgauge serve`"""

import contextlib
import os
import sys
from pathlib import Path

import click

from agentgauge.cli.errors import warn


@click.command("serve")
@click.option("--host", metavar="ADDRESS", help="Where to listen.  [default: 127.0.0.1]")
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help="0 picks a free one.  [default: 8787]"
)
@click.option("--no-auth", is_flag=True, help="Ask for no key. On loopback only.")
@click.option("--no-browser", is_flag=True, help="Print the link without opening it.")
def command(host: str | None, port: int | None, no_auth: bool, no_browser: bool) -> None:
    """Start the web console.

    It prints and opens a link that holds its access key. Runs that were started in it go on after it stops.
    """
    from agentgauge.web.server import Server  # slow to import, and `--help` does without it

    server = Server(Path.cwd(), host, port, with_key=not no_auth)
    if no_auth:
        warn("without a key, any program on this machine, agents included, can read answers and start runs")

    def announce(link: str) -> None:
        click.echo(f"The console is at {link}")
        click.echo("Press Ctrl-C to stop it.", err=True)

    with contextlib.suppress(KeyboardInterrupt):
        server.run(announce, open_browser=not no_browser and _has_browser())
    if going := [each.run.id for each in server.console.results.all().runs if each.run.status == "running"]:
        click.echo(
            f"\nStill running: {', '.join(going)}. Start the console again to follow or cancel them.",
            err=True,
        )


def _has_browser() -> bool:
    """Without a desktop, a text browser would take over the terminal."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
