"""metrics.json: writing it from a test's results."""

import json
from collections.abc import Mapping
from typing import Any

from grouprw.data.dataset import Dataset
from grouprw.report.runs import FORMAT
from grouprw.retrieval.calibration import open_set
from grouprw.retrieval.evaluate import Results
from grouprw.run.checkpoint import Checkpoint
from grouprw.run.folder import RunFolder, essentials
from grouprw.storage import write_text
from grouprw.version import code_version

NOT_THE_RECIPE = ("name", "seed", "test_untrained", "data.format", "data.name", "data.protocol", "data.trial")


def write_metrics(
    folder: RunFolder, dataset: Dataset, checkpoint: Checkpoint | None, results: Results, extras: Mapping[str, Any]
) -> dict[str, Any]:
    config, task = folder.config, results.task
    recipe = {key: value for key, value in essentials(config).items() if key not in NOT_THE_RECIPE}
    name, calibration = config.name, None
    if checkpoint:
        recipe |= {"trained_on": checkpoint.dataset, "trained_steps": checkpoint.step}
        recipe["init_from"] = checkpoint.config.init_from and str(checkpoint.config.init_from)
        if checkpoint.config.method != config.method:
            name = f"{name} on {checkpoint.config.name}"
            recipe |= {f"encoder.{k}": v for k, v in essentials(checkpoint.config).items() if k.startswith("model.")}
        elif not config.data.centre_cameras:  # which moves the scores away from those that were calibrated
            calibration = checkpoint.calibration
    by_group: dict[int, list[float]] = {}
    for group, query in zip(task.groups[task.queries].tolist(), results.queries, strict=True):
        if query.first_hit:
            sums = by_group.setdefault(group, [0, 0, 0])
            sums[:] = sums[0] + 1, sums[1] + (query.first_hit == 1), round(sums[2] + query.average_precision, 6)
    metrics = {
        "format": FORMAT,
        **results.metrics,
        "name": name,
        "method": config.method,
        "dataset": dataset.name,
        "fingerprint": dataset.fingerprint,
        "protocol": dataset.protocol,
        "boxes": config.data.boxes,
        "centre_cameras": config.data.centre_cameras,
        "seed": config.seed,
        "trial": config.data.trial,
        "code_version": code_version(),
        "queries": len(task.queries),
        "queries_without_match": len(task.queries) - task.answerable,
        "gallery": len(task.gallery),
        "open_set": open_set(results, calibration) if calibration else None,
        **extras,
        "recipe": recipe,
        "cmc": results.cmc,
        "by_group": list(by_group.values()),
    }
    lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in metrics.items())
    write_text(folder.metrics, f"{{\n{lines}\n}}\n")
    return metrics
