- id: typedata-schemas
  name: typedata schema files
  description: Refuses a schema file that typedata cannot load.
  entry: typedata show --quiet
  language: python
  files: (^|/)schemas/.*\.(ya?ml|json)$
  require_serial: true
