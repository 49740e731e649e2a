"""Inference: the schema that most samples of a dataset follow.

`infer` runs the steps. `survey` reads samples, and `observe` reduces each to types, shapes and
ranges. `consensus` drafts the fields, `dims` names their axes, and `guesses` suggests options, with
`coordinates` for boxes and points. `drafted` builds a schema from these.

A minority that is too large to be rare loosens the schema. A second, strict one then says what the
majority follows, so that `check` can name the others.
"""
