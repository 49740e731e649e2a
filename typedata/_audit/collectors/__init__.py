"""The audit's statistics and warnings. To add one, write a `Collector` and list it here."""

from typedata._audit.collector import Collector
from typedata._audit.collectors.amended import Amended
from typedata._audit.collectors.channels import Channels
from typedata._audit.collectors.duplicates import Duplicates
from typedata._audit.collectors.gallery import Gallery
from typedata._audit.collectors.inputs import Inputs
from typedata._audit.collectors.labels import NoLabels, PaddedAsLabels
from typedata._audit.collectors.rounded import Rounded
from typedata._audit.collectors.sizes import PaddedViews, SampleSizes
from typedata._audit.collectors.unpicklable import Unpicklable
from typedata._audit.collectors.values import FieldValues


def for_check(extent: int | None) -> list[Collector]:
    """They finish in this order. `extent` is the number of samples to come, if that is known."""
    return [
        FieldValues(),
        Channels(),
        SampleSizes(),
        PaddedViews(),
        Amended(),
        NoLabels(),
        PaddedAsLabels(),
        Rounded(),
        Unpicklable(),
        Inputs(),
        Duplicates(),
        Gallery(extent),
    ]
