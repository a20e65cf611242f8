"""Finding records. Each kind of index has a folder, and the rest knows them only through contract.py.

A search passes down this list:

arguments         What the caller asked for, and how that is written into cursors and messages.
query             The clause of each kind that it uses, and its order.
planner           Which of the clauses' access paths to walk.
execution         Walking them into the sieve of ranking/, which tests each record and keeps the best.
hit, page         The results, and the cursor to the next page.
pagesize          Ending a page at `max_bytes`, before its records are decoded.
summary           The total and the facets of all the matches, which facets/ counts.
fusion            Two searches made one by their ranks.
contract, kinds   What a kind of index provides, and the list of them: text/, geo/, values/ and vectors/.
selection         All the matches of a `where`, for scans and rewrites.
parsing           Splitting "coffee in Berlin" into what and where, with the word lists and rules of places/.
deadline, tuning  The timeout; and the thresholds of the planner and of every walk.
"""
