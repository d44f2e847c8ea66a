"""The kinds of target: `kind.py` says what one must do, and `table.py` lists them."""
