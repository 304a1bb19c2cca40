"""What a training step logs."""

from collections.abc import Mapping

from torch import Tensor


class RunningMeans:
    """Means since the last log entry. They stay on the device, so a step waits for nothing."""

    def __init__(self) -> None:
        self.entry, self.totals = -1, dict[str, tuple[Tensor, int]]()

    def add(self, values: Mapping[str, Tensor], entry: int) -> dict[str, Tensor]:
        """The means of the values that have been added for this entry, these included."""
        if entry != self.entry:
            self.entry, self.totals = entry, {}
        for name, value in values.items():
            total, count = self.totals.get(name, (0, 0))
            self.totals[name] = total + value.detach(), count + 1
        return {name: total / count for name, (total, count) in self.totals.items()}
