"""A plain dataset of drawn microscope images, with three faults for `typedata check` to find.

typedata check examples/cells.py:Cells --report report.html
"""

import numpy as np
import torch

COLOURS = torch.tensor([[205, 110, 120], [110, 80, 170], [240, 190, 90]], dtype=torch.uint8)
RADIUS = 14


class Cells:
    def __len__(self):
        return 500

    def __getitem__(self, i):
        rng = np.random.default_rng(i)
        h, w, n = rng.integers(120, 160), rng.integers(160, 220), 1 + rng.poisson(4)
        labels = torch.tensor(rng.choice(3, n, p=[0.7, 0.2, 0.1]))
        centres = torch.tensor(rng.uniform(20, [w - 20, h - 20], (n, 2))).round().float()
        boxes = torch.cat([centres - RADIUS, centres + RADIUS], 1)
        image = torch.full((h, w, 3), 232, dtype=torch.uint8)
        for (x, y), label in zip(centres, labels, strict=True):
            distance = torch.hypot(torch.arange(w) - x, torch.arange(h)[:, None] - y)
            image[distance < RADIUS] = COLOURS[label]
        if i == 41:  # a box without area
            boxes[0, 2:] = boxes[0, :2]
        if i == 207:  # a box that leaves its image
            boxes[0, 2] = w + 9
        if i == 388:  # labels that lost their axis
            labels = labels[0]
        return {"image": image.permute(2, 0, 1), "boxes": boxes, "labels": labels}
