"""The untrained method as a LightningModule."""

from dataclasses import replace

import torch
from torch import Tensor
from torch_geometric.data import Batch

from grouprw.multigrain.appearance import CROP_SIZE, StripeHistograms
from grouprw.multigrain.comparison import GrainComparison
from grouprw.multigrain.settings import MultiGrainSettings
from grouprw.retrieval.contract import Descriptions, Method, Needs
from grouprw.scene.settings import DepthSettings


class MultiGrain(Method):
    """People are described by their histograms, or by `encoder`, a trained method."""

    weights_mean = "importance, over the view's highest"

    def __init__(self, settings: MultiGrainSettings, encoder: Method | None) -> None:
        super().__init__()
        self.settings, self.encoder, self.histograms = (
            settings,
            encoder,
            StripeHistograms(settings.histograms == "robust"),
        )
        needs = encoder.needs if encoder else Needs(CROP_SIZE, DepthSettings(source="none"))
        self.needs = replace(needs, whole_view=settings.granularity == "global")

    def describe(self, views: Batch) -> Tensor:
        return self.encoder.describe(views) if self.encoder else self.histograms(views.crops)

    @torch.no_grad()
    def compare(self, queries: Descriptions, gallery: Descriptions) -> GrainComparison:
        return GrainComparison(self.settings, queries, gallery)
