"""Small networks in PyTorch, to export."""

import torch
from torch import nn


def plain(*ends):
    stages = [(nn.Conv2d(c, 8, 3, 2, 1), nn.ReLU()) for c in (3, 8, 8)]
    return [*(layer for stage in stages for layer in stage), *ends]


class Queries(nn.Module):
    """DETR's outputs, from a query for each cell of a coarse grid."""

    def __init__(self, bias):
        super().__init__()
        self.body = nn.Sequential(*plain(nn.Conv2d(8, 32, 3, 2, 1), nn.ReLU()))
        self.hidden, self.classes, self.boxes = (
            nn.Linear(32, 32),
            nn.Linear(32, 7),
            nn.Linear(32, 4),
        )
        nn.init.constant_(self.classes.bias, bias)
        centres = torch.cartesian_prod(*[torch.arange(0.125, 1, 0.25)] * 2).flip(1)
        self.register_buffer("anchors", torch.cat([centres, torch.full((16, 2), 0.3)], 1).logit())

    def forward(self, x, mask):
        features = self.hidden(self.body(x * mask[:, None]).flatten(2).transpose(1, 2)).relu()
        return features, (self.boxes(features) + self.anchors).sigmoid(), self.classes(features)
