"""Where every plan ends, whatever its index. Nothing here knows the kinds of index.

sieve      Takes the ids that a walk offers, fetches their records, tests them and keeps the best.
criterion  The base of those tests.
heap       The best so far.
longkeys   Bounding the memory of their sort keys.
shortlist  Taking candidates best first, by a bound that their index gives.
bitmap     Ruling ids out before their records are fetched.
"""
