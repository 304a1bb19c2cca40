"""The README of an export."""

import re
from typing import Any

from grouprw.class_paths import class_paths_in
from grouprw.models.settings import DEFAULTS
from grouprw.training.module import GroupReID

CARD = """---
library_name: grouprw
tags: [group-re-identification]
---

# {name}

A model for group re-identification: it finds the same group of people again under another camera.

| part | what |
|---|---|
| encoder | {encoder}, on crops of {height} x {width} pixels |
| matcher | {matcher} |
| depth | {depth} |
| training | {step:,} steps on {dataset} |

## Use

With this folder or its hub name as MODEL:

```
grouprw match QUERY GALLERY --ckpt MODEL --out matches{trust}
grouprw test --ckpt MODEL --data.root DIR{trust}
```
{own}{onnx}
## Limits

The model compares clothing and build. A match is a lead to check, and identifies nobody. Its probabilities are
calibrated against the gallery that it searches. It finds fewer groups in pictures unlike those that it was trained on,
so test it on your own. The terms of its training data and of its pretrained backbone may bind these weights. Use it
only on pictures that you have the right to process.
"""
OWN = "\nIt needs code that is not in this folder: {modules}. Read that code before you trust it.\n"
ONNX = """
`encoder.onnx` takes `crops` (N, {height}, {width}, 3) in RGB bytes, and `inverse_depth` (N,) from 0 to 1, which is
larger for nearer people. It gives `features` (N, {parts}, {features}), with every part of unit length. The occlusion
mask and the matcher are not in it.
"""


def _text(value: object) -> str:
    """Users' text, with nothing left that Markdown would act on."""
    return re.sub(r"([\\`*_\[\]<>|&!~$#])", r"\\\1", " ".join(str(value).split()))


def model_card(model: GroupReID, keys: dict[str, Any], onnx: bool) -> str:
    """`keys` are those of the export's config, which hold no path."""
    record, settings, (height, width) = model.record, model.settings, model.needs.crop_size
    paths = class_paths_in([getattr(settings, slot).model_dump() for slot in DEFAULTS if slot != "loss"])
    modules = sorted({path.rpartition(".")[0] for path in paths} - {"grouprw"})
    parts, features = model.feature_shape
    return CARD.format(
        name=_text(record.config.name),
        encoder=_text(keys.get("model.encoder.backbone", settings.encoder.class_path)),
        height=height,
        width=width,
        matcher=_text(settings.matcher.class_path),
        depth=_text(keys.get("model.depth.model") if settings.depth.source == "dpt" else settings.depth.source),
        step=record.step,
        dataset=_text(record.dataset),
        trust="".join(f" --trust {module}" for module in modules),
        own=OWN.format(modules=", ".join(map(_text, modules))) if modules else "",
        onnx=ONNX.format(height=height, width=width, parts=parts, features=features) if onnx else "",
    )
