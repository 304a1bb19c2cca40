"""A run's folder: naming it, and making sure that it belongs to this run alone."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from grouprw.errors import InputError
from grouprw.run.config import Config
from grouprw.storage import digest, safe_name, write_text
from grouprw.version import code_version

CIRCUMSTANCES = (
    "run_dir",
    "init_from",
    "wandb.",
    "data.root",
    "data.workers",
    "model.encoder.compile",
    "model.encoder.checkpointing",
    "trainer.accelerator",
    "trainer.devices",
    "trainer.num_nodes",
    "trainer.precision",
    "trainer.val_check_interval",
    "trainer.checkpoint_interval",
    "trainer.log_every_n_steps",
)
"""Keys that say where and how a run is carried out, not what it computes. They may change when it resumes."""


def essentials(config: Config) -> dict[str, Any]:
    return {key: value for key, value in config.flat().items() if not key.startswith(CIRCUMSTANCES)}


class RunFolder:
    """`inputs` names what the config does not: the command, and digests of the dataset and of any weights."""

    def __init__(self, config: Config, inputs: dict[str, str | None]) -> None:
        self.config, self.identity = config, inputs | essentials(config)
        name = safe_name(config.name)
        # With the code in the name, the same command after an edit trains afresh instead of finding old weights.
        self.path = config.run_dir or Path("checkpoints") / f"{name}-{digest(self.identity, code_version())[:8]}"
        self.checkpoint, self.metrics = self.path / "last.ckpt", self.path / "metrics.json"
        self._record = self.path / "run.json"

    @property
    def run_id(self) -> str:
        """The same across resumes."""
        return str(self._read()["id"])

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Hold the folder, if it is new or this same run's."""
        self.path.mkdir(parents=True, exist_ok=True)
        self._check()
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=10)  # a killed run's loaders take a moment to go
        except Timeout:
            raise InputError(f"{self.path} is in use by a run that is still going") from None
        with lock:
            self._check()
            if not self._record.exists():
                write_text(self._record, json.dumps({"id": uuid.uuid4().hex[:12], "identity": self.identity}, indent=1))
            plain = self.config.model_dump(mode="json", exclude={"run_dir"})
            write_text(self.path / "config.yaml", yaml.safe_dump(plain, sort_keys=False))
            for partial in self.path.glob(".*.partial"):
                partial.unlink()
            yield

    def _read(self) -> dict[str, Any]:
        try:
            stored = json.loads(self._record.read_bytes())
            return {"id": stored["id"], "identity": dict(stored["identity"])}
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self._record} is damaged; choose another --run_dir") from None

    def _check(self) -> None:
        if not self._record.exists():
            for name in ("last.ckpt", "metrics.json", "config.yaml", "figures"):
                if (self.path / name).exists():
                    raise InputError(f"{self.path} already holds {name}, from something else; choose another --run_dir")
            return
        stored = self._read()["identity"]
        differences = [
            f"\n  {key}: {value} there, {self.identity.get(key, 'another value')} here"
            for key, value in stored.items()
            if self.identity.get(key, ...) != value
        ]
        if differences:
            raise InputError(f"{self.path} holds a different run; choose another --run_dir" + "".join(differences))
