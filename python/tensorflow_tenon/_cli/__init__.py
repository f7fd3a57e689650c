"""The `tenon` command.

A subcommand is a line in _COMMANDS and a module of that name here, which is imported only to run
it. The module's docstring is its help, and it defines its absl flags and `main(argv)`, which
returns the exit status. One that runs a script sets `FLAGS_COME_FIRST = True`, which leaves
whatever follows the script's name to the script. One that does so only sometimes sets it to a
function, which is given the leading flags and the arguments after them.

Nothing in this file imports TensorFlow, so the command starts at once and runs where
TensorFlow is missing, broken or unsupported.
"""

import importlib
import itertools
import os
import signal
import sys
from typing import NoReturn

from absl import app, flags

_COMMANDS = {
    "bench": "Time models or a script on stock TensorFlow and on Tenon.",
    "build": "Compile a custom op against the installed TensorFlow.",
    "check": "Run a script with every op checked for memory errors.",
    "doctor": "Find why TensorFlow, a plugin, an op library or a model does not work.",
    "new": "Start a project for an op or a device, which builds wheels.",
    "profile": "Run a script, and show where its time goes and why.",
}


def _usage() -> str:
    lines = [f"  {name:<9}{summary}" for name, summary in _COMMANDS.items()]
    return "\n".join(
        ["usage: tenon COMMAND [ARGUMENT...]", "", *lines, "", "`tenon COMMAND --help` says more."]
    )


def _refuse(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(2)


def _count_leading_flags(arguments: list[str]) -> int:
    """Counts their values too, as in `--rounds 3`."""
    count = 0
    while count < len(arguments) and arguments[count].startswith("-") and arguments[count] != "--":
        name = arguments[count].lstrip("-")
        count += 2 if name in flags.FLAGS and not flags.FLAGS[name].boolean else 1
    return count


def _run(name: str, arguments: list[str]) -> NoReturn:
    module = importlib.import_module(f"{__name__}.{name}")
    command = f"tenon {name}"
    flags_come_first = getattr(module, "FLAGS_COME_FIRST", False)
    leading = _count_leading_flags(arguments)
    if callable(flags_come_first):
        flags_come_first = flags_come_first(arguments[:leading], arguments[leading:])

    def refuse(error: Exception) -> NoReturn:
        _refuse(f"{command}: {error}\n`{command} --help` says more.")

    def parse(argv: list[str]) -> list[str]:
        # absl's own --help describes __main__, which here is a script that pip wrote.
        own = itertools.takewhile("--".__ne__, arguments[: leading if flags_come_first else None])
        if {"-h", "--help"}.intersection(own):
            print(f"{module.__doc__}{flags.FLAGS.module_help(module).partition(':')[2]}".rstrip())
            sys.exit(0)
        try:
            flags.FLAGS.set_gnu_getopt(not flags_come_first)
            return flags.FLAGS(argv)
        except flags.UnrecognizedFlagError as error:
            hint = getattr(module, "UNKNOWN_FLAG_HINT", None)
            refuse(app.UsageError(f"{error}\n{hint}") if hint else error)
        except flags.Error as error:
            refuse(error)

    def run(argv: list[str]) -> int | None:
        try:
            return module.main(argv)
        except app.UsageError as error:
            refuse(error)

    app.run(run, [command, *arguments], flags_parser=parse)


def _dispatch() -> None:
    match sys.argv[1:]:
        case ["-h" | "--help"]:
            print(_usage())
        case ["--version"]:
            print(importlib.import_module("importlib.metadata").version("tensorflow-tenon"))
        case [name, *arguments] if name in _COMMANDS:
            _run(name, arguments)
        case [name, *_]:
            _refuse(f"tenon: there is no command {name!r}\n{_usage()}")
        case _:
            _refuse(_usage())


def main() -> None:
    try:
        try:
            _dispatch()
        finally:
            if sys.stdout:  # It is None under `>&-`.
                sys.stdout.flush()
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would try to write again at exit.
        for descriptor in 1, 2:
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        sys.exit(128 + signal.SIGPIPE)
