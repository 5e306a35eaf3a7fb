"""The command line: parse, call, print. The overview imports nothing slow, and a command only what it needs."""

import atexit
import gc
import sys
from importlib import import_module

from unpooled.version import SOFTWARE

COMMANDS = {  # heading: {command: (its module, its summary)}
    "Try it": {
        "demo": ("demo", "Run every analysis on a synthetic consortium."),
    },
    "On data that you hold": {
        "init": ("init", "Draft a commented study from your own file."),
        "pseudobulk": ("analyse", "Sum counts by donor and cell type."),
        "pooled": ("analyse", "Run a study on your own data, without cryptography."),
        "simulate": ("analyse", "Rehearse a study with all parties on this machine."),
        "project": ("analyse", "Score new donors or samples with a fitted model."),
        "utility": ("utility", "Test whether programs predict better than one cell type."),
    },
    "In a consortium": {
        "keygen": ("deploy", "Make this party's key, and print its entry for the study file."),
        "check": ("deploy", "Check data against a study, and show what would leave the site."),
        "approve": ("deploy", "Show the sheet, and record this site's approval of one run."),
        "run": ("deploy", "Take part in an approved study, or resume it."),
        "status": ("deploy", "Show this site's approval, and how each party stands."),
        "hub": ("deploy", "Run the server that forwards a study's sealed messages."),
    },
    "Publishing": {
        "audit": ("audit", "Measure what a study would give away, on your own data."),
        "release": ("audit", "Write the version of a result that may be published."),
    },
}


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # the process is the command's own
        gc.set_threshold(1_000_000, 20, 20)  # importing pandas otherwise sets off hundreds of collections
        atexit.register(gc.freeze)  # and leaving, a last long one
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]  # a locale's may lack χ² or a label
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in ("--help", "-h", "--version"):
        print(SOFTWARE if name == "--version" else _overview())
        sys.exit(0)
    _run(name, rest)


def _overview() -> str:
    lines = [
        "Usage: unpooled COMMAND [OPTIONS]",
        "",
        "The result of a pooled analysis, without pooling patient data.",
    ]
    for heading, commands in COMMANDS.items():
        lines += ["", f"{heading}:", *(f"  {name:<12}{summary}" for name, (_, summary) in commands.items())]
    return "\n".join(
        [*lines, "", "`unpooled COMMAND --help` gives a command's options, and --version the version."]
    )


def _run(name: str, arguments: list[str]) -> None:
    import typer

    from unpooled.cli.terminal import say
    from unpooled.errors import Refusal, nearest

    modules = {command: module for group in COMMANDS.values() for command, (module, _) in group.items()}
    if name not in modules:
        say(f"Error: There is no command {name!r}. {nearest(name, modules)}", error=True)
        sys.exit(2)
    # Typer's own tracebacks can print local variables, which here are patients' data.
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    command = getattr(import_module(f"{__name__}.{modules[name]}"), name)
    app.command(context_settings={"help_option_names": ["--help", "-h"]})(command)
    try:
        app(arguments, prog_name=f"unpooled {name}")
    except Refusal as refusal:
        say(f"Error: {refusal}", error=True)
        sys.exit(1)
