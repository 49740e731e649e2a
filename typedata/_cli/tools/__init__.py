"""Tools for schema files: diff, show, codegen and the JSON Schema."""
