"""A U-Net on any backbone that gives feature maps. Both tasks use it, and differ only in its last layer."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

# The decoder's channels at each stride. Fine maps have many cells, so they get few.
_WIDTHS = {1: 16, 2: 16, 4: 48, 8: 96, 16: 128}
_WIDEST = 128


def _block(before: int, after: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(before, after, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


class UNet(nn.Module):
    """Gives `outputs` numbers for each square of `stride` pixels.

    Args:
        backbone: From images to a list of maps, finest first.
        maps: The stride and the channels of each of those.
        outputs: The channels of the result.
        stride: That of the result, a power of two.
        depth: The number of further convolutions before the last layer.
        channels: Those of the images.
    """

    def __init__(
        self, backbone: nn.Module, maps: Sequence[tuple[int, int]], outputs: int, stride: int, depth: int, channels: int
    ) -> None:
        super().__init__()
        self.backbone = backbone
        # A transformer's maps are all coarse, so a few convolutions on the image supply the edges.
        self.detail = nn.ModuleList()
        fine: list[tuple[int, int]] = []
        while stride < maps[0][0] and (step := 2 ** (len(fine) + 1)) < maps[0][0]:
            self.detail.append(_block(fine[-1][1] if fine else channels, 8 * step, stride=2))
            fine.append((step, 8 * step))
        self._strides = [each for each, _ in (*fine, *maps)]
        self.lateral, self.merge, self.narrow = nn.ModuleDict(), nn.ModuleDict(), nn.ModuleDict()
        for place, (step, given) in enumerate((*fine, *maps)):
            if step >= stride:
                self.lateral[str(place)] = _block(given, _WIDTHS.get(step, _WIDEST), 1)
        step = self._strides[-1]
        while step >= stride:
            width = _WIDTHS.get(step, _WIDEST)
            self.merge[str(step)] = _block(width, width)
            if step > stride:
                self.narrow[str(step)] = nn.Conv2d(width, _WIDTHS.get(step // 2, _WIDEST), 1, bias=False)
            step //= 2
        self.tower = nn.Sequential(*(_block(width, width) for _ in range(depth)))
        self.head = nn.Conv2d(width, outputs, 1)

    def forward(self, images: Tensor) -> Tensor:
        maps = [images]
        for layer in self.detail:
            maps.append(layer(maps[-1]))
        maps = [*maps[1:], *self.backbone(images)]
        above: list[Tensor] = []
        for step, merge in self.merge.items():
            beside = [
                layer(maps[int(place)])
                for place, layer in self.lateral.items()
                if self._strides[int(place)] == int(step)
            ]
            first, *others = beside + above
            merged = merge(sum(others, first))
            if step in self.narrow:
                # Of the ways to enlarge, only this has a fast deterministic gradient on a GPU.
                above = [functional.interpolate(self.narrow[step](merged), scale_factor=2.0, mode="nearest")]
        outputs: Tensor = self.head(self.tower(merged))
        return outputs
