# A window of two series with gaps: their past, and the future to predict.
typedata: 1
name: Window
ragged:
  context: {min_length: 1, max_length: 512, truncate: left, padding_side: left}
fields:
  past: {type: float32, shape: context 2, missing: .nan}
  future: {type: float32, shape: 4 2, missing: .nan}
  start: datetime
