# Mono audio and its transcript, each padded on its own dim.
typedata: 1
name: Utterance
ragged:
  time: {min_length: 1}
  tokens: {}
fields:
  waveform: {type: float32, shape: 1 time, min: -1, max: 1}
  sample_rate: Literal[16000]
  transcript: {type: int64, shape: tokens, min: 0}
