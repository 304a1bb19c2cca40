"""The `model` section of a config whose method is `randomwalk`."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from grouprw.scene.settings import DepthSettings
from grouprw.settings import Settings, Share


class EncoderSettings(Settings):
    backbone: Annotated[str, Field(pattern=r"^[\w.-]+$")] = "vit_base_patch16_224.augreg2_in21k_ft_in1k"
    """A timm model's name."""
    pretrained: bool = True
    """Start from the backbone's published weights."""
    size: tuple[Annotated[int, Field(ge=16)], Annotated[int, Field(ge=16)]] = (256, 128)
    """Height and width of a crop."""
    parts: PositiveInt = 4
    """P: horizontal stripes of a person, beside the feature of the whole."""
    depth_token: bool = True
    """Give the encoder each person's depth."""
    veil: Share = 1
    """How far the part of a crop that a nearer person's box covers is faded to grey."""
    whitening: NonNegativeFloat = 0.5
    """How strongly the neck damps the directions in which the training people's features vary most."""
    drop_path: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """Stochastic depth of the backbone."""
    compile: bool = False
    """Run the backbone through torch.compile in training."""
    checkpointing: bool = False
    """Recompute the backbone's activations in the backward pass, to save memory."""


class MatcherSettings(Settings):
    selection: Literal["soft", "paper", "none"] = "soft"
    """The random walk. `soft` weighs all candidate graphs, `paper` keeps the best mean, `none` keeps everyone."""
    walk_steps: PositiveInt = 1
    """Applications of equation 2."""
    rounds: NonNegativeInt = 2
    """T: rounds of inter-graph attention. With 0 the readout pools the people as they were encoded."""
    width: PositiveInt = 64
    """d: width of a part inside the attention."""
    assignment: bool = True
    """Add one-to-one assignment, with a learned price on the unmatched, to the readout. The paper has none."""
    shortlist: PositiveInt = 100
    """Gallery views that each query scores in full. The rest keep their cheap order, below them."""


class LossSettings(Settings):
    group: Literal["circle", "logistic"] = "circle"
    """The loss on the scores of pairs of views."""
    scale: PositiveFloat = 16
    """Gamma of the circle loss."""
    margin: Share = 0.25
    """Relaxation of the circle loss."""
    identity: NonNegativeFloat = 1
    """Weight of the smoothed cross-entropy on labelled people."""
    triplet: NonNegativeFloat = 1
    """Weight of the batch-hard triplet loss on labelled people."""
    correspondence: NonNegativeFloat = 0.2
    """Weight of the loss that makes the affinity of two labelled people the log-odds that they are one."""
    feedback: Share = 0.03
    """Share of the matcher's gradient that reaches the encoder. In full, it drowns the person losses."""
    noise: NonNegativeFloat = 0.5
    """Noise on the features that the matcher trains on, since the encoder errs far less on people it has learnt."""


class OptimiserSettings(Settings):
    lr: PositiveFloat = 1e-4
    """AdamW's peak learning rate for the backbone's last layer."""
    layer_decay: Annotated[float, Field(gt=0, le=1)] = 0.9
    """Each earlier layer's rate, as a share of the next one's."""
    head_lr: PositiveFloat = 1e-3
    """Peak rate of the matcher, the classifier and the depth token."""
    weight_decay: NonNegativeFloat = 0.05
    """Of the backbone's weight matrices."""
    warmup: Share = 0.1
    """Share of the steps over which the rate rises."""
    schedule: Literal["cosine", "constant"] = "cosine"
    """What the rate does afterwards."""


class RandomWalkSettings(Settings):
    depth: DepthSettings = DepthSettings()
    encoder: EncoderSettings = EncoderSettings()
    matcher: MatcherSettings = MatcherSettings()
    loss: LossSettings = LossSettings()
    optimiser: OptimiserSettings = OptimiserSettings()
