"""Batches COCO's lists of objects as they come: empty ones, crowds, and ids beyond int32.

    python examples/coco.py FOLDER

FOLDER holds instances_*.json. The images are not needed.
"""

import argparse
import json
from collections import defaultdict
from itertools import chain
from pathlib import Path

from typedata import TypedDataset


class Coco(TypedDataset, schema="schemas/coco_objects.yaml"):
    def __init__(self, path):
        content = json.loads(Path(path).read_bytes())
        self.images, self.objects = content["images"], defaultdict(list)
        for each in content["annotations"]:
            self.objects[each["image_id"]].append(each)

    def __len__(self):
        return len(self.images)

    def __getitem__(self, i):
        image = self.images[i]
        return {**image, "objects": self.objects[image["id"]]}


def main(folder):
    for path in sorted(Path(folder).glob("instances_*.json")):
        dataset = Coco(path)
        boxes, crowds, polygons, empty, largest_id = 0, 0, 0, [], 0
        for batch in dataset.dataloader(batch_size=8):
            objects = batch.objects
            boxes += int(batch.n_lengths.sum())
            crowds += int(objects.iscrowd.sum())
            outlines = chain.from_iterable(objects.segmentation)
            polygons += sum(len(each) for each in outlines if isinstance(each, list))
            empty += batch.image_id[batch.n_lengths == 0].tolist()
            largest_id = max([largest_id, *objects.id.flatten().tolist()])
        counts = f"{len(dataset)} images, {boxes} boxes, {crowds} crowds, {polygons} polygons"
        print(f"{path.name}: {counts}")
        print(f"  images without boxes: {sorted(empty)}; largest annotation id: {largest_id}")
        print(f"  the last batch's boxes: {list(objects.bbox.shape)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    main(parser.parse_args().folder)
