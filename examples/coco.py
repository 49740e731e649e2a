"""Batches COCO annotations: images without boxes, ids beyond int32, and polygons of any length.

    python examples/coco.py FOLDER

FOLDER holds instances_*.json. The images are not needed.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np

from typedata import TypedDataset


class Coco(TypedDataset, schema="schemas/coco.yaml"):
    def __init__(self, path):
        content = json.loads(Path(path).read_bytes())
        self.images, self.objects = content["images"], defaultdict(list)
        for each in content["annotations"]:
            self.objects[each["image_id"]].append(each)

    def __len__(self):
        return len(self.images)

    def __getitem__(self, i):
        image = self.images[i]
        objects = self.objects[image["id"]]
        # A crowd has a run-length mask in place of polygons.
        polygons = [[] if each["iscrowd"] else each["segmentation"] for each in objects]
        return {
            "image_id": image["id"],
            "file_name": image["file_name"],
            "height": image["height"],
            "width": image["width"],
            "boxes": [each["bbox"] for each in objects],
            "category_ids": [each["category_id"] for each in objects],
            "annotation_ids": [each["id"] for each in objects],
            "areas": [each["area"] for each in objects],
            "is_crowd": [each["iscrowd"] for each in objects],
            "outlines": [[np.array(xy, float).reshape(-1, 2) for xy in each] for each in polygons],
        }


def main(folder):
    for path in sorted(Path(folder).glob("instances_*.json")):
        dataset = Coco(path)
        boxes, crowds, polygons, empty, largest_id = 0, 0, 0, [], 0
        for batch in dataset.dataloader(batch_size=8):
            boxes += int(batch.n_lengths.sum())
            crowds += int(batch.is_crowd.sum())
            polygons += int(batch.polygons_lengths.sum())
            empty += batch.image_id[batch.n_lengths == 0].tolist()
            largest_id = max([largest_id, *batch.annotation_ids.flatten().tolist()])
        counts = f"{len(dataset)} images, {boxes} boxes, {crowds} crowds, {polygons} polygons"
        print(f"{path.name}: {counts}")
        print(f"  images without boxes: {sorted(empty)}; largest annotation id: {largest_id}")
        print(f"  the last batch's outlines: {list(batch.outlines.shape)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    main(parser.parse_args().folder)
