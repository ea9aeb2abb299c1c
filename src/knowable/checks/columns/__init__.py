"""Whether each feature exists at the moment of prediction.

Two checks read what the study declares: `unknowable_column` and `unsorted_column`. Two can prove
a leak from the values: `target_copy` and `future_derived`. The rest are statistical screens, which
raise only suspects. `_screen.py` explains what those have in common.
"""
