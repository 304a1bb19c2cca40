"""The methods that need no training, beside plain colour histograms."""

from argparse import Namespace
from collections import defaultdict

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.harness import DEVICE
from benchmarks.transfer import other_tests
from grouprw import GroupReID, MultiGrainMatcher, Views
from grouprw.evaluation.evaluate import score
from grouprw.models.matchers.views import cosines, similarities


class _PlainHistograms(nn.Module):
    """The square root of a joint HSV histogram, in six stripes."""

    size, feature_shape = (96, 48), (6, 8 * 4 * 4)

    def forward(self, crops: Tensor, inverse_depth: Tensor) -> Tensor:
        stripes = (cv2.cvtColor(each, cv2.COLOR_RGB2HSV) for each in crops.cpu().numpy().reshape(-1, 16, 48, 3))
        counts = [cv2.calcHist([each], [0, 1, 2], None, [8, 4, 4], [0, 180, 0, 256, 0, 256]) for each in stripes]
        return torch.from_numpy(np.sqrt(counts)).view(len(crops), *self.feature_shape).to(crops.device)


class _BestMatch(nn.Module):
    """The mean, over both views' people, of each one's best cosine."""

    def forward(self, query: Views, gallery: Views) -> Tensor:
        similarity = similarities(query, gallery, cosines)
        return torch.cat([similarity.amax(2), similarity.amax(1)], 1).mean(1)


def untrained(options: Namespace) -> None:
    """Rank-1 and mAP of frozen.yaml, multigrain.yaml and plain histograms (--tests, --pets)."""
    frozen, colour = (GroupReID.from_config(name) for name in ("frozen.yaml", "multigrain.yaml"))
    plain = GroupReID(_PlainHistograms(), _BestMatch(), depth={"source": "none"})
    methods = {
        "frozen.yaml": (frozen, frozen.matcher),
        "multigrain.yaml": (colour, colour.matcher),
        "multigrain.yaml, not centred": (colour, MultiGrainMatcher(centred=False)),
        "its histograms, best match": (colour, plain.matcher),
        "plain histograms, best match": (plain, plain.matcher),
    }
    for method, (model, matcher) in methods.items():
        figures = defaultdict[str, list[list[float]]](list)
        for name, *test in other_tests(model.to(DEVICE).eval(), tuple(options.tests), options.pets):
            results = score(matcher, model.shortlist, *test)
            figures[name].append([results.cmc[0], results.mean_ap])
        print(f"  {method}: " + ", ".join(f"{name} {np.mean(rows, 0).round(1)}" for name, rows in figures.items()))


CASES = [untrained]
