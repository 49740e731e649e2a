# A recording and its letters, for a CTC model that gives a frame for every 320 samples.
typedata: 1
name: Speech
require: tokens <= time//320
ragged: [time, tokens]
fields:
  audio: {type: float32, shape: time, sample_rate: 16000, resample: true}
  letters:
    type: int64
    shape: tokens
    min: 1
    classes: [<blank>, " ", "'", a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z]
  frames: {type: int, lengths_of: time//320}
  frame_mask: {type: bool, shape: time//320, mask_of: time//320}
