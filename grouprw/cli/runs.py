"""Commands that make and compare runs. Each imports torch only once it needs it."""

import argparse
import sys
from pathlib import Path
from typing import Any

from grouprw.cli.configured import add_command, add_configured, add_trust, config_of, keys, layers_of, trust_of
from grouprw.errors import InputError
from grouprw.runs.ablations import ABLATIONS
from grouprw.runs.signals import SIGNALS
from grouprw.storage import user_path


def add_commands(commands: Any) -> None:
    add_configured(commands, "train", train)
    tester, halver, ablater = (add_configured(commands, each.__name__, each) for each in (test, halves, ablate))
    for parser in (tester, ablater):
        parser.add_argument(
            "--ckpt", help="a checkpoint, an export or its hub name: the model, or the features for another matcher"
        )
    halver.add_argument("--trials", type=int, default=5, help="random halves (default: 5)")
    ablater.add_argument("table", choices=ABLATIONS, help="which ablation; give it before any config key")
    add_configured(commands, "check", check)
    add_configured(commands, "prepare", prepare)
    exporter = add_command(commands, "export", export)
    exporter.add_argument("ckpt", help="a checkpoint, an export or its hub name")
    exporter.add_argument(
        "--out", type=user_path, required=True, help="the folder to write, which must be new or empty"
    )
    exporter.add_argument("--onnx", action="store_true", help="also write the encoder as ONNX, checked against torch")
    add_trust(exporter)
    board = add_command(commands, "leaderboard", leaderboard)
    board.add_argument("folder", nargs="?", type=user_path, default=Path("checkpoints"), help="default: checkpoints")
    board.add_argument("--out", type=user_path, help="where to write the Markdown, CSV and plot (default: the folder)")
    board.add_argument("--wandb", nargs="?", const="grouprw", metavar="PROJECT", help="also log a W&B table")
    add_command(commands, "keys", keys)


@SIGNALS.listening()
def train(options: argparse.Namespace) -> None:
    """Train a model and score the test split. The same command resumes a run that was stopped."""
    if not options.config:
        raise InputError("give a config, such as --config demo.yaml")
    config = config_of(options)
    from grouprw.runs import run

    run.train(config, trust_of(options))


@SIGNALS.listening()
def test(options: argparse.Namespace) -> None:
    """Score a checkpoint, or an untrained matcher, on a dataset's test split."""
    layers = layers_of(options)
    from grouprw.runs import run, series

    run.test(*series.configure(layers, options.ckpt), trust_of(options))


@SIGNALS.listening()
def halves(options: argparse.Namespace) -> None:
    """Run a config on random halves of the groups, as both papers do, and print the mean."""
    layers = layers_of(options)
    from grouprw.runs import series

    _print_series(series.halves(layers, options.trials, trust_of(options)))


@SIGNALS.listening()
def ablate(options: argparse.Namespace) -> None:
    """Run one of the papers' ablation tables. Finished runs are kept, so the same command resumes it."""
    layers = layers_of(options)
    from grouprw.runs import series

    _print_series(series.ablate(layers, options.table, trust_of(options), options.ckpt))


def _print_series(folders: list[Path]) -> None:
    from grouprw.hardware import rank
    from grouprw.report.leaderboard import Leaderboard
    from grouprw.report.runs import read_runs
    from grouprw.report.tables import tables_of

    if rank() == 0:
        print(Leaderboard(tables_of(read_runs(folders)[0])).text())


def check(options: argparse.Namespace) -> None:
    """Validate a dataset and print its counts."""
    config = config_of(options)
    from grouprw.runs.preflight import report_on

    report_on(config.data)


@SIGNALS.listening()
def prepare(options: argparse.Namespace) -> None:
    """Download a config's pretrained models and fill its caches, for nodes with no internet."""
    config = config_of(options)
    from grouprw.runs.preflight import fill_caches

    fill_caches(config)


def export(options: argparse.Namespace) -> None:
    """Write a trained model as a folder to share: weights, config and a model card."""
    from grouprw.training.export import export_model

    print(export_model(options.ckpt, options.out, frozenset(options.trust), options.onnx))


def leaderboard(options: argparse.Namespace) -> None:
    """Compare the runs under a folder, in one table for each dataset and protocol."""
    from grouprw.report.leaderboard import Leaderboard
    from grouprw.report.runs import read_runs
    from grouprw.report.tables import tables_of

    runs, skipped = read_runs([options.folder])
    for reason in skipped:
        print(f"Skipped {reason}", file=sys.stderr)
    if not runs:
        raise InputError(f"no finished runs under {options.folder}")
    board, out = Leaderboard(tables_of(runs)), options.out or options.folder
    print(board.text())
    board.save(out)
    print(f"\nWrote leaderboard.md, leaderboard.csv and cmc.svg in {out}")
    if options.wandb:
        board.log(out, options.wandb)
