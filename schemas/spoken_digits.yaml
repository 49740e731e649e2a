# The Free Spoken Digit Dataset: speech at 8 kHz, whose transcript spells out a digit.
typedata: 1
name: SpokenDigit
extends: speech.yaml
fields:
  sample_rate: Literal[8000]
  transcript:
    type: int64
    shape: tokens
    classes: [e, f, g, h, i, n, o, r, s, t, u, v, w, x, z]
    ignore_index: -100
  digit: {type: int, classes: 10}
  speaker: str
