"""The encoder and the neck as ONNX, checked against torch."""

import logging
import warnings
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grouprw.data.crops import CropBatch
from grouprw.errors import InputError
from grouprw.training.module import GroupReID

TOLERANCE = 1e-3
"""Of any entry of a part, which is of unit length."""
INPUTS = ("crops", "inverse_depth")


class _Features(nn.Module):
    """What `GroupReID.forward` computes. ONNX cannot solve a triangular system, so whitening is a product here."""

    def __init__(self, model: GroupReID) -> None:
        super().__init__()
        self.encoder, self.norm = model.encoder, model.neck.norm
        self.whitening = nn.Buffer(model.neck.factor.double().inverse().T.float())

    def forward(self, crops: Tensor, inverse_depth: Tensor) -> Tensor:
        encoded = self.encoder(crops, inverse_depth)
        parts = encoded if encoded.ndim == 3 else encoded[:, None]
        return F.normalize(self.norm(parts.flatten(1)).view_as(parts) @ self.whitening, dim=-1)


def _inputs(model: GroupReID, people: int) -> tuple[Tensor, Tensor]:
    generator = torch.Generator().manual_seed(people)
    crops = torch.randint(256, (people, *model.needs.crop_size, 3), generator=generator, dtype=torch.uint8)
    return crops, torch.rand(people, generator=generator)


@torch.no_grad()
def export_encoder(model: GroupReID, folder: Path) -> float:
    """Write encoder.onnx for any number of crops. Returns the most that ONNX Runtime's features differ from torch's."""
    try:
        import onnxruntime
        import onnxscript  # noqa: F401  (torch exports through it)
        from onnx_ir.passes.common import ClearMetadataAndDocStringPass
    except ImportError as error:
        raise InputError(
            f'--onnx needs {error.name}: install grouprw with its extra, as in pip install ".[onnx]"'
        ) from None
    for talkative in ("torch.onnx", "onnxscript"):
        logging.getLogger(talkative).setLevel(logging.ERROR)
    name, path, people = type(model.encoder).__name__, folder / "encoder.onnx", {0: torch.export.Dim("N")}
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _Features(model).eval(),
                _inputs(model, 2),
                input_names=INPUTS,
                output_names=["features"],
                dynamic_shapes=(people, people),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(
            f"torch cannot write {name} as ONNX: {str(error.__cause__ or error).splitlines()[0]}"
        ) from None
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # its stack traces name this machine's files
    program.save(path)
    session, worst = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]), 0.0
    for crops, inverse_depth in (_inputs(model, 1), _inputs(model, 5)):
        layout, ones = inverse_depth[:, None].expand(-1, 5), torch.ones(len(crops), dtype=torch.long)
        given = dict(zip(INPUTS, (crops.numpy(), inverse_depth.numpy()), strict=True))
        try:
            (found,) = session.run(None, {each.name: given[each.name] for each in session.get_inputs()})
        except Exception as error:  # ONNX Runtime's errors have no narrower class in common
            raise InputError(
                f"as ONNX, {name} fails on a batch of {len(crops)}, so nothing is written: {error}"
            ) from None
        difference = (torch.from_numpy(found) - model(CropBatch(crops, layout, ones, ones))).abs()
        worst = max(worst, float(difference.nan_to_num(nan=torch.inf).max()))
    if worst > TOLERANCE:
        raise InputError(
            f"as ONNX, {name} gives features that differ from torch's by {worst:.1e}, so nothing is written"
        )
    return worst
