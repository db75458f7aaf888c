"""Redis as the message bus: one module for each end of a channel."""

import msgspec

# What msgspec raises for bytes that are not a message that this release knows.
DECODE_ERRORS = (msgspec.DecodeError, UnicodeError, RecursionError)
