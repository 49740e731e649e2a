# A conversation before it is tokenized. A message says something, or calls a tool.
# A key that a message lacks is None in the sample. Drop those keys if your chat template minds.
typedata: 1
name: Conversation
ragged:
  turns: {min_length: 2}
fields:
  messages:
    name: Message
    along: turns
    collate: list
    require: len(content) + len(tool_calls) >= 1
    fields:
      role: Literal['system', 'user', 'assistant', 'tool']
      content: {type: str | None, pattern: '(?s)(.*\S.*)?'}
      tool_calls: list[dict] | None
      tool_call_id: str | None
      name: str | None
  tools: list[dict] | None
