"""Many samples, field by field: what the checks and the collate work on."""
