"""Checks a running ComfyUI, mends a folder of pictures, sweeps prompts through it, reports on them, and mines a model's blind spots."""

import argparse
import importlib
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from ..common.secrecy import without_logins
from .client import PromptError, UnreachableError
from .install import install


class _Parser(argparse.ArgumentParser):
    """An argument parser whose errors don't repeat the login in a server's URL."""

    def error(self, message: str) -> NoReturn:
        super().error(without_logins(message))


def _count_up_to(maximum: int) -> Callable[[str], int]:
    """Returns an argparse type that takes a whole number from 1 to `maximum`."""

    def parse(text: str) -> int:
        if not (text.isdecimal() and 1 <= int(text) <= maximum):
            raise argparse.ArgumentTypeError(f"must be a whole number from 1 to {maximum:,}")
        return int(text)

    return parse


def _add_workflow_arguments(
    parser: argparse.ArgumentParser, flag: str = "workflow"
) -> Callable[..., object]:
    """Adds the workflow, --server and --prompt-node arguments. Returns `parser.add_argument`."""
    add = parser.add_argument
    add(flag, type=Path, help="in API format, such as those in workflows/api")
    add(
        "--server",
        action="append",
        metavar="URL",
        help="127.0.0.1:8188 unless given; repeat it for several, through Ray. NAME:PASSWORD@HOST logs in",
    )
    add(
        "--prompt-node",
        default="prompt",
        metavar="NODE",
        help="title or id of the prompt's text box",
    )
    return add


def _build_parser() -> argparse.ArgumentParser:
    parser = _Parser("grape-moce", description=__doc__)
    add_command = parser.add_subparsers(dest="command", required=True).add_parser

    fix = add_command("fix", help="mend a folder of finished pictures; resumes")
    fix.epilog = "Without --workflow, it uses the template grape_fix_my_picture."
    add = _add_workflow_arguments(fix, "--workflow")
    add("folder", type=Path, metavar="FOLDER", help="the pictures, which are never changed")
    add("--prompts", type=Path, metavar="FILE", help="a table with the columns file and prompt")
    add("--output", type=Path, metavar="FOLDER", help="runs/fix-FOLDER unless given")
    add("--after", default="after", metavar="NODE", help="title or id of the result's node")

    add("--dry-run", action="store_true", help="only list what it would mend, in to-mend.csv")

    check = add_command("check", help="check a set-up, and print what a bug report needs")
    add = _add_workflow_arguments(check, "--workflow")
    add("--run", action="store_true", help="also draw and mend a few prompts")
    add("--output", type=Path, metavar="FOLDER", help="a new folder under runs unless given")

    add = _add_workflow_arguments(
        add_command("run", help="send each prompt through a workflow; resumes")
    )
    add("--prompts", type=Path, required=True, metavar="FILE", help="text, CSV, JSON or JSON Lines")
    add("--column", default="", help="the prompt's column or field, if it has an unusual name")
    add("--output", type=Path, metavar="FOLDER", help="runs/WORKFLOW-PROMPTS unless given")
    add("--before", metavar="NODE", help="title or id of the first image's node")
    add("--after", default="after", metavar="NODE", help="title or id of the result's node")
    add("--seeds", type=_count_up_to(1000), default=1, metavar="N", help="runs of each prompt")
    add("--limit", type=_count_up_to(10**6), metavar="N", help="only the first N prompts")
    add("--no-step-scores", dest="steps", action="store_false", help="don't judge every edit")

    add = add_command("report", help="make one HTML page and a CSV from runs").add_argument
    add("runs", type=Path, nargs="+", metavar="FOLDER")
    add("--output", type=Path, default=Path("report.html"), metavar="FILE")

    add = _add_workflow_arguments(
        add_command("mine", help="find concept pairs that a model fails on; resumes")
    )
    add("--profile", required=True, help="the proposing LLM's service, as in MLLM (API)")
    add("--model", default="", help="its model, unless the profile's default")
    add(
        "--profiles",
        type=Path,
        default=Path("user/__grape_moce/profiles.yaml"),
        metavar="FILE",
        help="your own profiles",
    )
    add("--patterns", type=Path, metavar="FILE", help="seed patterns, one a line, in place of ours")
    add("--image", metavar="NODE", help="the plain image's node: before, or else after")
    add("--rounds", type=_count_up_to(20), default=3, metavar="N", help="3 unless given")
    add(
        "--pairs", type=_count_up_to(100), default=5, metavar="N", help="for each pattern and round"
    )
    add(
        "--level",
        type=_count_up_to(5),
        default=4,
        metavar="N",
        help="the lowest that goes in the prompt file",
    )
    add("--output", type=Path, default=Path("runs/mine"), metavar="FOLDER")

    add = add_command("install", help="add the nodes to a ComfyUI, or update them").add_argument
    add("comfyui", type=Path, help="the folder that holds custom_nodes")
    return parser


def _run_command(args: argparse.Namespace) -> int:
    """Runs the chosen command, and returns its exit status."""
    if args.command == "install":
        print(f"Installed in {install(args.comfyui)}. Restart ComfyUI.")
        return 0
    module = args.command if args.command in ("fix", "check") else "commands"
    try:
        commands = importlib.import_module(f"{__package__}.{module}")
    except ModuleNotFoundError as error:
        sys.exit(f"{error}. Use ComfyUI's Python, or install grape-moce with its [cli] extra.")
    return int(getattr(commands, args.command)(args))


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        sys.exit(_run_command(_build_parser().parse_args(arguments)))
    except (ValueError, RuntimeError, OSError, PromptError, UnreachableError) as error:
        sys.exit(f"grape-moce: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped. Run the same command to resume.")
