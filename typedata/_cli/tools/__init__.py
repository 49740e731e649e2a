"""Tools for schema files.

`describe` serves `typedata show` and `codegen`. `diff` lists the changes between two schemas, and
`breaks` says whom each one breaks. `json_schema` describes the file format for editors.
"""
