"""Batches a Pascal VOC data set, and names each image whose annotation is bad. Needs Pillow.

    python examples/pascal_voc.py FOLDER

FOLDER holds Annotations/ and JPEGImages/. The schema has the classes of the BCCD blood cells.
"""

import argparse
from pathlib import Path
from xml.etree import ElementTree

from PIL import Image

from typedata import TypedDataset

CORNERS = ["xmin", "ymin", "xmax", "ymax"]


class PascalVoc(TypedDataset, schema="schemas/blood_cells.yaml"):
    def __init__(self, folder):
        self.folder = Path(folder)
        self.names = sorted(path.stem for path in self.folder.glob("Annotations/*.xml"))

    def __len__(self):
        return len(self.names)

    def __getitem__(self, i):
        name = self.names[i]
        objects = ElementTree.parse(self.folder / "Annotations" / f"{name}.xml").findall("object")
        with Image.open(self.folder / "JPEGImages" / f"{name}.jpg") as image:
            image.load()
        return {
            "image": image,
            "boxes": [[float(each.findtext(f"bndbox/{c}")) for c in CORNERS] for each in objects],
            "labels": [each.findtext("name") for each in objects],
            "image_id": name,
        }


def main(folder):
    dataset = PascalVoc(folder)
    loader = dataset.dataloader(batch_size=16, num_workers=2, on_error="skip")
    images = boxes = 0
    for batch in loader:
        images += batch.batch_size
        boxes += int(batch.n_lengths.sum())
    for error in loader.errors:
        print(f"{dataset.names[error.index]}: {error}")
    print(
        f"batched {images} of {len(dataset)} images, with {boxes} boxes; the last batch:\n{batch}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    main(parser.parse_args().folder)
