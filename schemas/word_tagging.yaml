# A Universal Dependencies sentence: a tag and a head for each word, and each word's letters.
typedata: 1
name: Sentence
ragged:
  words: {min_length: 1}
  letters: {per: words, min_length: 1}
fields:
  letters: {type: uint8, shape: words letters, doc: Each word's UTF-8 bytes.}
  tags:
    type: int64
    shape: words
    classes: [ADJ, ADP, ADV, AUX, CCONJ, DET, INTJ, NOUN, NUM, PART, PRON, PROPN, PUNCT, SCONJ, SYM, VERB, X]
    ignore_index: -100
  heads: {type: int64, shape: words, index_into: words, ignore_index: -1, doc: The root has -1.}
  forms: list[str]
