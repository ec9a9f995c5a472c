"""The entry point. Command modules import what is slow inside their functions, so that `--help` stays quick."""

import sys

import typer

from trainstack.cli import check, diff, import_, init, local, logs, promote, rehearse, render, stacks, status, stop
from trainstack.cli.output import print_problems
from trainstack.messages.problems import Failure, Refused

app = typer.Typer(
    help="GPU pools, storage, queues and training jobs as one Pulumi stack. Deploy with plain `pulumi up`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="rich" if sys.stdout.isatty() else None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(init.init)
app.command("import")(import_.import_)
app.command()(check.check)
app.command()(render.render)
app.command()(rehearse.rehearse)
app.command()(init.schema)
app.command()(diff.diff)
app.command()(promote.promote)
app.command()(stacks.stacks)
app.command()(status.status)
app.command()(logs.logs)
app.command()(stop.stop)
app.add_typer(local.app, name="local")


def main() -> None:
    try:
        app()
    except Refused as refusal:
        print_problems(refusal.problems, err=True)
        sys.exit(1)
    except Failure as failure:
        sys.exit(f"error: {failure}")
    except OSError as error:
        sys.exit(f"error: {error.filename or 'the system'}: {error.strerror or error}")
