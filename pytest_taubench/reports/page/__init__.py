"""Self-contained pages. Model text reaches them only as data, which the scripts show as text.

Python decides what is said, so that the terminal and the page agree. The scripts in `assets/` only
draw it, and `document.py` joins them into one scope with no build step. Text reaches the document
only through `el` and `append` in `dom.js`, which never parse it. The address is the only state: a
control calls `goTo`, and `followAddress` draws the view.
"""
