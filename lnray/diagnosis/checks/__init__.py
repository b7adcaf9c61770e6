"""What a person's checks say about the labels.

`queue.py` draws the audit, `agenda.py` puts it together with the rows where a check helps most, and `answers.py` reads
what the person said. `correction.py` learns from the answers what the other rows are, with the help of `likeness.py`,
`regression.py` and `calibration.py`. `changes.py` decides which labels may then change. `rate.py` and `totals.py` turn
the audit into estimates with intervals.
"""
