"""The `npu-ops` command. A command is loaded when it is called, and numpy only if it needs it."""

import io
import os
import sys
import traceback
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import click

from npu_ops.cli.common import BAD_INPUT, FAILED
from npu_ops.core.errors import CaseError, Refused

COMMANDS = ("improve", "kernel", "notebook", "plan", "report", "run", "verify")  # a module each
NOTEBOOKS_VARIABLE = "NPU_OPS_NOTEBOOKS"
INTERRUPTED, BROKEN_PIPE = 130, 141  # as a shell reports those signals


class _Commands(click.Group):
    """Turns errors into one message and an exit status. Only an answer has the status 1."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # A slip loads them all, so that click can suggest the nearest.
        for name in [cmd_name] if cmd_name in COMMANDS else COMMANDS:
            self.add_command(resolve_name(f"{__name__}.{name}:{name}"))
        return super().get_command(ctx, cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # users' text, on any code page
        try:
            return super().invoke(ctx)
        except Refused as refusal:
            message, status = f"Refused with {refusal}", FAILED
        except CaseError as error:
            message, status = f"Error: {error}", BAD_INPUT
        except MemoryError:
            message, status = "Error: this machine has too little memory for that", BAD_INPUT
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the flush at exit fails too
            ctx.exit(BROKEN_PIPE)
        except KeyboardInterrupt:
            message, status = "Interrupted.", INTERRUPTED
        except (click.ClickException, click.exceptions.Exit):
            raise
        except OSError as error:  # such as a full disk behind standard output
            message, status = f"Error: {error.strerror or error}", BAD_INPUT
        except Exception:
            traceback.print_exc()
            message, status = "Error: npu-ops itself failed, so there is no answer", BAD_INPUT
        click.echo(message, err=True)
        ctx.exit(status)


@click.group(
    cls=_Commands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option("--port", type=click.IntRange(1, 65535), help="Default: the first free from 8501.")
@click.option("--no-browser", is_flag=True, help="Do not open the app in a browser.")
@click.option(
    "--notebooks",
    type=click.Path(file_okay=False, resolve_path=True),
    help="The folder in which the app keeps notebooks.",
)
@click.version_option(package_name="npu-ops", prog_name="npu-ops")
@click.pass_context
def main(ctx: click.Context, port: int | None, no_browser: bool, notebooks: str | None) -> None:
    """See what the Ascend NPU stack does with an operator, and where a kernel went wrong.

    With no command, this starts the app on this machine's loopback address.

    Exit status: 0 fine; 1 refused, an error finding or a mismatch; 2 bad input or past a limit.
    """
    if ctx.invoked_subcommand is not None:
        return
    from streamlit.web.cli import main as streamlit

    if notebooks:
        os.environ[NOTEBOOKS_VARIABLE] = notebooks
    options = [f"--server.port={port}"] if port else []
    options += ["--server.headless=true"] if no_browser else []
    streamlit(["run", str(app_path()), *options], prog_name="streamlit")


def app_path() -> Path:
    """Inside the package in a wheel; beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    packed = package / "_app" / "app.py"
    return packed if packed.is_file() else package.parent / "app.py"
