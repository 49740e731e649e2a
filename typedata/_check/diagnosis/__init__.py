"""The slow check of one sample, which finds and words every problem, and truncates and repairs.

`diagnosis` runs the steps: `reading` converts the values, `binding` finds the dims' sizes, and
`adjusting` truncates and repairs. They share the `DiagnosisState` in `state`.
"""
