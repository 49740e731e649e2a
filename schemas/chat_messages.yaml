# A conversation before it is tokenized.
typedata: 1
name: Conversation
ragged:
  turns: {min_length: 2}
fields:
  messages:
    name: Message
    along: turns
    collate: list
    fields:
      role: Literal['system', 'user', 'assistant', 'tool']
      content: str
