"""Input size limits, as documented in docs/corpora.md."""

MAX_TURN_CHARACTERS = 2_000_000
MAX_DIALOGUE_CHARACTERS = 50_000_000
MAX_DIALOGUE_TURNS = 1_000_000
MAX_LINE_BYTES = 256 * 2**20
MAX_DOCUMENT_BYTES = 512 * 2**20  # The decompressed size of a file that is parsed in memory.
MAX_WORKBOOK_BYTES = 2**30  # The total decompressed size of a workbook's archive members.
MAX_NESTING = 100  # The depth of lists and objects in a user field.
MAX_COLUMNS = 1000
