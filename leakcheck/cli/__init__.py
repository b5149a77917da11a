"""The command line. Heavy imports wait until a command needs them, so `--help` stays quick."""

import gc
import signal
import sys
from types import FrameType

import click

from leakcheck.cli.commands import leakcheck
from leakcheck.model.errors import Exit, UsageError, WorkloadError
from leakcheck.model.text import printable
lazy from leakcheck.cli.output import print_json
lazy from leakcheck.report.summary import NOTHING_TO_JUDGE

IMPORTED_OBJECTS = 200_000  # between collections, which would take a fifth of the start-up


def _refuse(message: str, code: int) -> int:
    own_arguments = sys.argv[: sys.argv.index("--")] if "--" in sys.argv else sys.argv
    if "--json" in own_arguments:
        print_json(NOTHING_TO_JUDGE | {"error": message, "exit_code": code})
    click.echo(f"leakcheck: {printable(message)}", err=True)
    return code


def _invoke() -> int:
    caught = {"signal": int(signal.SIGINT)}

    def interrupt(number: int, _frame: FrameType | None) -> None:
        caught["signal"] = number
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup asks for that
        signal.signal(signal.SIGHUP, interrupt)
    try:
        return int(leakcheck.main(prog_name="leakcheck", standalone_mode=False, obj=caught))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return Exit.USAGE
    except click.ClickException as error:
        return _refuse(error.format_message(), Exit.USAGE)
    except UsageError as error:
        return _refuse(str(error), Exit.USAGE)
    except WorkloadError as error:
        return _refuse(str(error), Exit.UNMEASURED)
    except click.Abort, KeyboardInterrupt:
        return _refuse("Interrupted.", Exit.SIGNAL_BASE + caught["signal"])
    except Exception as error:
        if not isinstance(error, OSError):
            sys.excepthook(*sys.exc_info())
        return _refuse(f"leakcheck itself failed: {error!r}", Exit.OWN_FAULT)


def main() -> None:
    gc.set_threshold(IMPORTED_OBJECTS)
    code = _invoke()
    gc.freeze()  # collecting pandas and matplotlib on the way out would take a third of a second
    sys.exit(code)
