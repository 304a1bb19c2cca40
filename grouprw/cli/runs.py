"""Commands that make and compare runs. Each imports torch only once it needs it."""

import argparse
import sys
from pathlib import Path
from typing import Any

from grouprw.cli.configured import add_command, add_configured, keys, layers_of
from grouprw.errors import InputError
from grouprw.run.ablations import ABLATIONS
from grouprw.run.config import resolve


def add_commands(commands: Any) -> None:
    add_configured(commands, "train", train)
    tester, halver, ablater = (add_configured(commands, each.__name__, each) for each in (test, halves, ablate))
    for parser in (tester, ablater):
        parser.add_argument("--ckpt", type=Path, help="a trained model, or the features for an untrained method")
    halver.add_argument("--trials", type=int, default=5, help="random halves (default: 5)")
    ablater.add_argument("table", choices=ABLATIONS, help="which ablation; give it before any config key")
    add_configured(commands, "check", check)
    add_configured(commands, "prepare", prepare)
    board = add_command(commands, "leaderboard", leaderboard)
    board.add_argument("folder", nargs="?", type=Path, default=Path("checkpoints"), help="default: checkpoints")
    board.add_argument("--out", type=Path, help="where to write the Markdown, CSV and plot (default: the folder)")
    board.add_argument("--wandb", nargs="?", const="grouprw", metavar="PROJECT", help="also log a W&B table")
    add_command(commands, "keys", keys)


def train(options: argparse.Namespace) -> None:
    """Train a model and score the test split. The same command resumes a run that was stopped."""
    if not options.config:
        raise InputError("give a config, such as --config demo.yaml")
    config = resolve(layers_of(options))
    from grouprw.run import training

    training.train(config)


def test(options: argparse.Namespace) -> None:
    """Score a checkpoint, or an untrained method, on a dataset's test split."""
    layers = layers_of(options)
    from grouprw.run import job, series

    job.test(*series.configure(layers, options.ckpt))


def halves(options: argparse.Namespace) -> None:
    """Run a config on random halves of the groups, as both papers do, and print the mean."""
    layers = layers_of(options)
    from grouprw.run import series

    _print_series(series.halves(layers, options.trials))


def ablate(options: argparse.Namespace) -> None:
    """Run one of the papers' ablation tables. Finished runs are kept, so the same command resumes it."""
    layers = layers_of(options)
    from grouprw.run import series

    _print_series(series.ablate(layers, options.table, options.ckpt))


def _print_series(folders: list[Path]) -> None:
    from grouprw.hardware import rank
    from grouprw.report.leaderboard import Leaderboard
    from grouprw.report.runs import read_runs
    from grouprw.report.standings import standings

    if rank() == 0:
        print(Leaderboard(standings(read_runs(folders)[0])).text())


def check(options: argparse.Namespace) -> None:
    """Validate a dataset and print its counts."""
    config = resolve(layers_of(options))
    from grouprw.run.preflight import report_on

    report_on(config.data)


def prepare(options: argparse.Namespace) -> None:
    """Download a config's pretrained models and fill its caches, for nodes with no internet."""
    config = resolve(layers_of(options))
    from grouprw.run.preflight import fill_caches

    fill_caches(config)


def leaderboard(options: argparse.Namespace) -> None:
    """Compare the runs under a folder, in one table for each dataset and protocol."""
    from grouprw.report.leaderboard import Leaderboard
    from grouprw.report.runs import read_runs
    from grouprw.report.standings import standings

    runs, skipped = read_runs([options.folder])
    for reason in skipped:
        print(f"Skipped {reason}", file=sys.stderr)
    if not runs:
        raise InputError(f"no finished runs under {options.folder}")
    board, out = Leaderboard(standings(runs)), options.out or options.folder
    print(board.text())
    board.save(out)
    print(f"\nWrote leaderboard.md, leaderboard.csv and cmc.svg in {out}")
    if options.wandb:
        board.log(out, options.wandb)
