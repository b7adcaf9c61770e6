"""The members of a `Diagnosis`, by subject. Each class extends the one before it, and `result.py` has the last.

`state.py` has what a diagnosis holds, `each_row.py` what it says of each row, `amounts.py` its estimates of how much is
wrong, `noise.py` its account of what went wrong, and `odd_rows.py` its lists of copies and outliers.
"""
