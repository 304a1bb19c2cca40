"""The leaderboard as text, Markdown, CSV and a W&B table."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from grouprw.report.cmc_plot import cmc_plot
from grouprw.report.published import PUBLISHED
from grouprw.report.tables import METRICS, Row, Table
from grouprw.spreadsheet import csv_bytes
from grouprw.storage import write_together
from grouprw.wandb_run import start_wandb

type Record = dict[str, Any]
COLUMNS = [
    *("dataset", "protocol", "method", "source", "runs"),
    *(f"{metric}{suffix}" for metric in METRICS for suffix in ("", "_sd")),
    *("rank1_low", "rank1_high", "mAP_low", "mAP_high", "train_seconds", "test_seconds", "cameras"),
]


def _record(table: Table, row: Row) -> Record:
    numbers = [value for metric in METRICS for value in row.mean_and_spread(metric)]
    numbers += [*row.intervals().flatten().tolist(), row.seconds("train"), row.seconds("describe", "score")]
    labels = [table.dataset, table.protocol, row.label, "measured", len(row.runs)]
    rounded = [None if value is None else round(value, 2) for value in numbers]
    return dict(zip(COLUMNS, [*labels, *rounded, table.cameras], strict=True))


def _cells(record: Record) -> list[str]:
    def figure(metric: str) -> str:
        mean, spread = record[metric], record[f"{metric}_sd"]
        return "" if mean is None else f"{mean:.1f}" + ("" if spread is None else f" +- {spread:.1f}")

    intervals = [f"{record[f'{metric}_low']:.1f} to {record[f'{metric}_high']:.1f}" for metric in ("rank1", "mAP")]
    times = [f"{record['train_seconds']:.0f}" if record["train_seconds"] else "", f"{record['test_seconds']:.1f}"]
    return [record["method"], str(record["runs"]), *map(figure, METRICS), *intervals, *times]


def _grid(rows: Sequence[Sequence[str]], escape: Callable[[str], str]) -> str:
    cells = [[escape(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths, strict=True)) + " |" for row in cells)


def _plain(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&!~$])", r"\\\1", _plain(text))


class Leaderboard:
    def __init__(self, tables: list[Table]) -> None:
        self.tables = tables
        self.measured = [[_record(table, row) for row in table.rows] for table in tables]
        self.published = [entry for entry in PUBLISHED if entry.dataset in {table.dataset for table in tables}]

    def text(self, escape: Callable[[str], str] = _plain) -> str:
        header = ["method", "runs", *METRICS.values(), "Rank-1, 95%", "mAP, 95%", "train s", "test s"]
        parts = []
        for index, (table, records) in enumerate(zip(self.tables, self.measured, strict=True)):
            parts += [f"## {escape(table.title)}", _grid([header, *map(_cells, records)], escape)]
            published = [entry for entry in self.published if entry.dataset == table.dataset]
            if published and all(later.dataset != table.dataset for later in self.tables[index + 1 :]):
                rows = [[entry.method, entry.protocol, f"{entry.rank1:g}", entry.source] for entry in published]
                parts.append(f"Published for {table.dataset}; not reproduced, and comparable only within a protocol:")
                parts.append(_grid([["method", "protocol", "Rank-1", "source"], *rows], escape))
        return "\n\n".join(parts)

    def rows(self) -> list[list[Any]]:
        records = [record for table in self.measured for record in table]
        records += [entry._asdict() | {"source": f"published: {entry.source}"} for entry in self.published]
        return [[record.get(column) for column in COLUMNS] for record in records]

    def save(self, folder: Path) -> None:
        files: dict[str, bytes | str] = {"leaderboard.md": self.text(_markdown) + "\n"}
        files |= {"leaderboard.csv": csv_bytes(COLUMNS, self.rows()), "cmc.svg": cmc_plot(self.tables)}
        write_together({folder / name: content for name, content in files.items()})

    def log(self, folder: Path, project: str) -> None:
        import wandb

        with start_wandb(folder, project, offline=False, name="leaderboard", job_type="leaderboard") as run:
            run.log({"leaderboard": wandb.Table(COLUMNS, self.rows())})
