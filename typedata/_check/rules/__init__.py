"""Rules on values, a file for each kind. To add a kind, write a `Rule` and list it here.

`rule` has the base class. `range`, `classes` and `indices` build on `interval`, and `boxes`,
`rotated_boxes` and `points` on `canvas`. `padded_labels` and `min_labels` guard the loss.
`gaps` exempts a value from the others. `texts` and `requirements` judge what is no array.
`declaration` checks a field's options when its schema is made.
"""

from typedata._check.rules.boxes import Boxes
from typedata._check.rules.classes import Classes
from typedata._check.rules.gaps import Gaps
from typedata._check.rules.indices import IndexInto
from typedata._check.rules.min_labels import MinLabels
from typedata._check.rules.padded_labels import PaddedLabels
from typedata._check.rules.points import Points
from typedata._check.rules.range import Range
from typedata._check.rules.rotated_boxes import RotatedBoxes
from typedata._check.rules.rule import Rule
from typedata._schema.spec.layout import Field

RULES: tuple[type[Rule], ...] = (
    Gaps,
    IndexInto,
    Classes,
    Range,
    Boxes,
    RotatedBoxes,
    Points,
    PaddedLabels,
    MinLabels,
)
"""All kinds of rule. Where a value breaks several, the first of them explains it."""


def rules_of(field: Field) -> list[Rule]:
    if field.kind not in ("tensor", "scalar"):
        return []
    declared = [rule for rule in RULES if rule.applies_to(field.spec)]
    return [rule(field) for rule in declared if rule.applies_in_layout(field)]


def has_rule(field: Field, rule: type[Rule]) -> bool:
    return rule in map(type, rules_of(field))
