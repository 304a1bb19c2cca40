"""A trained model as a folder to share, with no training state and no path of this machine."""

import json
import shutil
from pathlib import Path, PurePath
from typing import Any

from safetensors.torch import save_file

from grouprw.class_paths import Trust
from grouprw.errors import InputError
from grouprw.storage import file_digest, scratch_folder
from grouprw.training.checkpoint import CONFIG, DEPTH, WEIGHTS, read_checkpoint
from grouprw.training.model_card import model_card
from grouprw.training.module import GroupReID

SHARED_KEYS = ("method", "name", "seed", "init_from", "model.", "data.", "trainer.")
LOCAL_KEYS = ("data.root", "data.reader", "data.workers", "data.detector.model", "trainer.logger", "trainer.profiler")


def export_model(source: str, out: Path, trust: Trust, onnx: bool) -> str:
    """Write the folder, whole or not at all. Returns what to tell the user."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not an empty folder; choose another --out")
    checkpoint = read_checkpoint(source)
    record = checkpoint.record
    model = GroupReID.restore(checkpoint, record.config.model.slots(), trust).eval()
    plain = record.plain()
    plain["config"] = _portable(plain["config"], record.standalone_args, checkpoint.name)
    _refuse_paths({f"model.encoder.init_args.{name}": value for name, value in record.standalone_args.items()}, source)
    with scratch_folder(out.absolute()) as folder:
        if (depth := model.needs.depth).source == "dpt" and Path(depth.model).is_dir():
            shutil.copytree(depth.model, folder / DEPTH, ignore=shutil.ignore_patterns(".*"))
        save_file({name: each.contiguous().clone() for name, each in model.state_dict().items()}, folder / WEIGHTS)
        (folder / CONFIG).write_text(json.dumps(plain | {"weights": file_digest(folder / WEIGHTS)}, indent=1) + "\n")
        shutil.copymode(folder / CONFIG, folder / WEIGHTS)  # safetensors makes its file private
        checked = ""
        if onnx:
            from grouprw.training.onnx import export_encoder

            checked = f". ONNX Runtime's features differ from torch's by at most {export_encoder(model, folder):.0e}"
        (folder / "README.md").write_text(model_card(model, plain["config"], onnx), "utf-8")
        out.mkdir(exist_ok=True)
        for path in sorted(folder.iterdir(), key=lambda path: path.name == CONFIG):  # without it, nothing is opened
            path.rename(out / path.name)
    return f"Wrote {', '.join(sorted(path.name for path in out.iterdir()))} in {out}{checked}"


def _portable(keys: dict[str, Any], standalone: dict[str, Any], name: str) -> dict[str, Any]:
    """The keys that describe the model and its training. A file that the model no longer needs keeps only its name."""
    keys = {key: value for key, value in keys.items() if key.startswith(SHARED_KEYS) and not key.startswith(LOCAL_KEYS)}
    if str(keys.get("model.encoder.backbone")).startswith("local-dir:"):
        keys["model.encoder.backbone"] = standalone["backbone"]
    if (depth := keys.get("model.depth.model")) and (Path(depth).is_dir() or _is_path(depth)):
        if keys["model.depth.source"] == "dpt" and not Path(depth).is_dir():
            raise InputError(f"{name} takes its depth from the folder {depth}, which is not there to be exported")
        keys["model.depth.model"] = DEPTH
    replaced = [f"model.encoder.init_args.{argument}" for argument in standalone]
    for key, value in keys.items():
        if value and key in ("init_from", "model.encoder.weights"):
            keys[key] = PurePath(value).name
        elif key.startswith(("trainer.", "model.loss.")) or key in replaced:
            keys[key] = _names_only(value)
    _refuse_paths(keys, name)
    return keys


def _is_path(value: object) -> bool:
    return isinstance(value, str) and PurePath(value.removeprefix("local-dir:")).is_absolute()


def _names_only(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _names_only(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_names_only(item) for item in value]
    return PurePath(value).name if _is_path(value) else value


def _refuse_paths(keys: dict[str, Any], name: str) -> None:
    for key, value in keys.items():
        if key.startswith("model.") and _names_only(value) != value:
            raise InputError(
                f"{name} cannot be shared, since {key} is {value!r}, a path of this machine. Train with a relative"
                " path, or give the encoder `standalone_args` that need no file"
            )
