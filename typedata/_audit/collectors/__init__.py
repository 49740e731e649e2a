"""The audit's statistics and warnings. To add one, write a `Collector` and list it here.

`for_check` lists the collectors of `check`. `compare` also uses `identities`, `distributions` and
`categories`. The folder `similar` tells which samples are alike.
Some modules only help the others: `column_values` reads columns, `padding` serves `sizes`, and
`losses` and `own_names` serve `inputs`. The folder `odd` finds samples that are unlike all others.
"""

from typedata._audit.collector import Collector
from typedata._audit.collectors.adjusted import Adjusted
from typedata._audit.collectors.channels import ChannelStatistics
from typedata._audit.collectors.duplicates import Duplicates
from typedata._audit.collectors.gallery import Gallery
from typedata._audit.collectors.inputs import Inputs
from typedata._audit.collectors.jpeg_masks import JpegMasks
from typedata._audit.collectors.labels import NoLabels, PaddedAsLabels
from typedata._audit.collectors.minorities import Minorities
from typedata._audit.collectors.missing import MissingValues
from typedata._audit.collectors.near_duplicates import NearDuplicates
from typedata._audit.collectors.odd.dates import OddDates
from typedata._audit.collectors.odd.lengths import OddLengths
from typedata._audit.collectors.odd.numbers import OddNumbers
from typedata._audit.collectors.odd.texts import OddTexts
from typedata._audit.collectors.own_collate import OwnCollate
from typedata._audit.collectors.repeated_ids import RepeatedIds
from typedata._audit.collectors.rereading import Drift, Overwritten
from typedata._audit.collectors.rounded import Rounded
from typedata._audit.collectors.sizes import DimSizeStatistics, PaddedViews
from typedata._audit.collectors.substitutes import Substitutes
from typedata._audit.collectors.unpicklable import Unpicklable
from typedata._audit.collectors.values import FieldValues
from typedata._audit.collectors.whole_scan import IncompleteScan, LayoutDoubts, OpenFiles


def for_check(extent: int | None, samples_before: int, tries_collate: bool) -> list[Collector]:
    """The collectors of `check`. `ranking` orders their warnings.

    `extent` is the number of samples to come, if that is known, and `samples_before` the number
    that inference has read. `tries_collate` says that a loader with a collate of its own was given.
    """
    return [
        *[OwnCollate()] * tries_collate,
        OpenFiles(),
        LayoutDoubts(),
        Substitutes(),
        Overwritten(),
        IncompleteScan(samples_before),
        Drift(),
        FieldValues(),
        MissingValues(),
        Minorities(),
        OddNumbers(),
        OddDates(),
        OddLengths(),
        OddTexts(),
        JpegMasks(),
        ChannelStatistics(),
        DimSizeStatistics(),
        PaddedViews(),
        Adjusted(),
        NoLabels(),
        PaddedAsLabels(),
        Rounded(),
        Unpicklable(),
        Inputs(),
        RepeatedIds(),
        Duplicates(),
        NearDuplicates(),
        Gallery(extent),
    ]
