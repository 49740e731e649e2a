"""The audit's statistics and warnings. To add one, write a `Collector` and list it here."""

from typedata._audit.collector import Collector
from typedata._audit.collectors.amended import Amended, LabelsCutOff
from typedata._audit.collectors.inputs import Inputs
from typedata._audit.collectors.sizes import SampleSizes
from typedata._audit.collectors.unpicklable import Unpicklable
from typedata._audit.collectors.values import FieldValues


def new_collectors() -> list[Collector]:
    return [FieldValues(), SampleSizes(), Amended(), LabelsCutOff(), Unpicklable(), Inputs()]
