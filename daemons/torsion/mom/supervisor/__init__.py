"""The supervisor: a small process that runs one part of a run. Start reading at `main`.

Each supervisor is a fork of the fork server, which must stay small. So nothing here may import
asyncio, redis or ssl.
"""
