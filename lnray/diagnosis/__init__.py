"""Find out which labels are wrong, and what shape the noise has. Arrays go in, and estimates come out.

Start at `diagnose.py`. `models/` works out what the inputs say about each row, and `checks/` what a person's answers
add. `result.py` and `members/` put the two together.
Nothing here touches a file: `lnray.review` keeps a diagnosis's folder.

In shapes, n counts the rows, c the classes and d the columns of the inputs. A row's *beliefs* are the probabilities
of its true class. The *audit* is a random sample of rows that a person checks.
"""
