"""`stoker webhook`: where a person hears that their runs have ended."""

import click

from stoker.cli.output import answer, json_option
from stoker.cli.prompts import ask
from stoker.client import Client

app = click.Group(help="Hear in Slack, Discord or elsewhere when your runs finish or fail.")


@app.command("set")
@click.argument("url", required=False, help="Leave it out to keep it from your shell's history.")
@json_option
def set_webhook(url: str | None, as_json: bool) -> None:
    """Keep your webhook's address, which is never shown again. Without URL, it is asked for."""
    kept = Client().webhook_set(url or ask("The webhook's address", secret=True))
    said = f"{kept['host']} now hears when your runs finish or fail. `stoker webhook test` sends it a message."
    answer(kept, said, as_json)


@app.command("show")
@json_option
def show_webhook(as_json: bool) -> None:
    """Show your webhook's host, and why it did not take the last message."""
    kept = Client().webhook_show()
    problem = f" It did not take the last message: {kept['problem']}." if kept["problem"] else ""
    said = f"Your webhook is at {kept['host']}.{problem}"
    answer(kept, said if kept["host"] else "You have no webhook. `stoker webhook set` keeps one.", as_json)


@app.command("test")
@json_option
def test_webhook(as_json: bool) -> None:
    """Send your webhook a message now."""
    kept = Client().webhook_test()
    answer(kept, f"{kept['host']} took the message.", as_json)


@app.command("rm")
@json_option
def remove_webhook(as_json: bool) -> None:
    """Remove your webhook."""
    answer(Client().webhook_rm(), "You now have no webhook.", as_json)
