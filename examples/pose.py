"""Batches COCO's people with their keypoints, and checks that each marked one is in its image.

    python examples/pose.py FOLDER

FOLDER holds person_keypoints_*.json. A blank image of the right size stands in for each photo.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch

from typedata import TypedDataset


class People(TypedDataset, schema="schemas/pose.yaml"):
    def __init__(self, path):
        content = json.loads(Path(path).read_bytes())
        self.images, self.people = content["images"], defaultdict(list)
        for person in content["annotations"]:
            keypoints = np.reshape(person["keypoints"], (17, 3))  # the file has them in one row
            self.people[person["image_id"]].append({**person, "keypoints": keypoints})

    def __len__(self):
        return len(self.images)

    def __getitem__(self, i):
        image = self.images[i]
        pixels = np.zeros((3, image["height"], image["width"]), np.uint8)
        return {"image": pixels, "people": self.people[image["id"]]}


def outside_their_box(batch):
    """Padding has a v of 0, so it counts as not marked."""
    xy, v = batch.people.keypoints.split([2, 1], -1)
    start, end = batch.boxes_as("people.bbox", "xyxy")[:, :, None].chunk(2, -1)
    return int((((xy < start) | (xy > end)) & (v > 0)).any(-1).sum())


def main(folder):
    for path in sorted(Path(folder).glob("person_keypoints_*.json")):
        loader = People(path).dataloader(batch_size=8, on_error="skip")
        images, people, outside, counts = 0, 0, 0, torch.zeros(3, dtype=torch.int64)
        for batch in loader:
            keypoints = batch.people.keypoints[batch.mask_of("n")]
            images += batch.batch_size
            people += len(keypoints)
            outside += outside_their_box(batch)
            counts += keypoints[..., 2].long().flatten().bincount(minlength=3)
        kinds = "{} not marked, {} hidden, {} visible".format(*counts.tolist())
        print(f"{path.name}: {images} images, {people} people; keypoints: {kinds}")
        print(f"  {outside} of the marked keypoints lie outside their person's box")
        for error in loader.errors:
            print(error)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    main(parser.parse_args().folder)
