"""Dialogues as flat arrays, shared by labelling, prediction, streaming, linking and generation.

`DialogueBatch` flattens dialogues into turns. Each of its views adds one type of row:

- `TokenBatch`: tokens, with the given segments. `Units` groups its tokens into words.
- `DimensionBatch`: words, with their functional segment in each dimension.
- `SegmentBatch`: segments, as records, for analyses and linking.
- `EventBatch`: segments, as label ids and speaker ids, for prediction.

A range is half-open. `start:stop` counts rows, such as tokens, and `start:end` counts characters.
"""
