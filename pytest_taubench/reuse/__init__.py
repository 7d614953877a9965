"""Keeping each conversation's requests and replies, and answering from an earlier run's.

Every request passes its trial's `ExchangeLog`, whether or not the run reuses another.

- `requests.py` turns a request into parts: the model, the parameters, the tools and each message.
  A part is a digest, with any words beside it that might be new ids or times.
- `kept.py` stores those and the answer in the conversation's annotation, under a checksum.
- `stored_replies.py` finds a request with the same digests, `renaming.py` decides whether its words
  may pair with this one's, and `answers.py` makes the reply again.
- If grading shows that a word which was taken for a new id is always the same, the worker plays the
  trial again without pairing ids.
"""
