"""Thresholds of searching, for its Python and its compiled code. setup.py turns them into C constants."""

# The planner counts in steps of an index's walk. These are the costs of testing the next record of a scan, and of
# fetching a record by its id to test it.
SCAN_COST, FETCH_COST = 3, 15
# So few candidates are cheaper to test than to plan for.
FEW = 32
# A path that is on trial gets this many steps for each hit that is wanted.
TRIAL_STEPS = 16
# Getting the GIL back can take 5 ms, so only a scan of at least this many records gives it up.
LONG_WALK = 10000

# A walk looks at the clock, and lets other threads run, once in this many steps.
CHECK_EVERY = 512
# The criteria that one search can have: one of each kind, and a counter of cells, with room to spare.
MAX_CRITERIA = 8
# Once the page is full, one id may wait to be fetched with others for every so many that have been fetched.
FETCHED_PER_WAITING = 4
# Fetching one record costs about as much as putting this many index entries into a bitmap.
ENTRIES_PER_FETCH = 20
# A bitmap has this many bits for each id, or up to twice as many, so that few other ids pass.
BITS_PER_ID = 32

# A shortlist's first batch has about four times the first number of candidates, or if that is more, four times one in
# the second number.
SHORTLIST_SAMPLE, FIRST_BATCH_SHARE = 8, 2048

# Criteria are tested in the order of these numbers, so that the cheap ones spare the dear ones their work. Where two
# give a score, the later one's counts.
FILTER_RANK, PLACE_RANK, WORDS_RANK, SHAPE_RANK, SIMILARITY_RANK, COUNTER_RANK = range(6)

# BM25's parameters: how soon repeats of a term stop counting, and how much a text's length counts against it.
BM25_K1, BM25_B = 1.2, 0.75

# What each word of a search with `prefix` or `typos` earns a record that has it: as it was typed; as the start of a
# word, or as a stem or a synonym; and with one typo. A second typo costs as much again as the first.
EXACT_POINTS, NEAR_POINTS, TYPO_POINTS = 6, 5, 4
# The share of a word's score that its stem or a synonym earns.
KINDRED_SHARE = 0.9
# A word counts as being as common as the commonest of its first so many forms.
RARITY_TERMS = 16
# From how many letters on a word may have one typo, and two. One of more bytes than the third number has none.
ONE_TYPO_FROM, TWO_TYPOS_FROM, LONGEST_WITH_TYPOS = 5, 9, 40
# Up to so many of a chunk's records are fetched and judged, to spare finding all the terms for a prefix or a typo.
FEW_TO_JUDGE = 12
# The union of a prefix's lists is kept if they are at least this many. What is kept of all indexes may take up the
# second number of bytes, besides that of the one in use.
KEPT_UNION, KEPT_BYTES = 48, 128 << 20
# Facets recall values of up to this many bytes. After more writes than the second number they start afresh.
LONGEST_RECALLED, MOST_FORGOTTEN = 256, 2048
# Finding an index's next value and counting its entries costs about as much as counting this many records in a scan.
RECORDS_PER_LEAP = 128
# A criterion that goes through a text many times lets other threads run after this many of its tokens.
TOKENS_PER_TURN = 1 << 19
# Judging a record by variants costs this many times as much as by plain terms.
WORDING_COST = 3
# Fusion takes this many of the best by words and by vector, and gives the nth of each 1 / (FUSION_OFFSET + n).
FUSED, FUSION_OFFSET = 1000, 60

# One step of a walk costs about as much as passing over this many postings of a chunk, or codes of vectors.
POSTINGS_PER_STEP, CODES_PER_STEP = 8, 8
# A row of a chunk's postings is closed once it has this many bytes. A lookup reads through the terms of one row.
POSTINGS_ROW = 768
# Loose postings are merged, unless the terms together have this many times those of the rarest. Then the rarest term's
# records are looked up under the other terms.
LOOSE_SKEW = 40
# Bounds on scores are worked out in 32-bit floats, and are taken to be too low by up to this share.
BOUND_SLACK = 1e-4
# The rounding of a chunk's points can make a chord of the unit sphere too long by this much: about 2 m.
CHORD_SLACK = 3e-7

# A search's shape gets a box for each polygon, line or point if it has at most MAX_BOXES, and a stored shape gets cells
# for each if it has at most COVERED_COMPONENTS. With more, one box goes around them all.
MAX_BOXES, COVERED_COMPONENTS = 8, 64
# The cells around a box hold about this many times as many entries as a walk of the box reads.
BOX_OVERESTIMATE = 4
# A point within this many degrees of a polygon's edge is left to shapely.
EDGE_MARGIN = 1e-9
# A search's polygon is cut into a band of latitude for every so many edges; or into fewer bands, if its edges would
# then be in more than the second number of them each.
EDGES_PER_BAND, BANDS_PER_EDGE = 2, 16
# A walk of a box seeks ahead after this many entries outside it, which is about what a seek costs.
MISSES_BEFORE_LEAP = 6
# A cell with more entries than this is split: when ranking by distance, otherwise, and once a bitmap makes entries
# cheap to pass over.
NEAREST_CROWD, CROWD, CROWD_WITH_BITMAP = 48, 160, 400
# After so many entries it is cheaper to ask how many more a cell has than to find out by reading them.
PEEK = 16
# A walk starts in about the smallest cell around its origin that has this many entries.
NEIGHBOURS = 10

# A descending walk that has met this many entries of one value takes the rest of them from their other end.
MANY_TIES = 8
# A page of the records with one of this many values, or fewer, is taken from the start of each value's entries.
FEW_VALUES = 8
# An index on several columns is used for up to this many combinations of values in its leading columns.
MAX_PREFIXES = 256
# Up to this many indexes are intersected, and each takes this many steps to reach an id before it seeks there.
MAX_INTERSECTED, STEPS_BEFORE_SEEK = 4, 8
# The size of a list of values is estimated from a sample of this many.
ESTIMATED_INTERVALS = 32
# Of the tags that must all be present, this many are considered for driving the search.
PLANNED_TAGS = 8

# An approximate search rescores each vector whose estimate is within this many standard errors of making the page.
DOUBT = 1.5
# Fewer records are searched exactly, which then takes no longer.
LEAST_ESTIMATED = 1000
# A chunk's vectors are coded as differences from the mean of its first few: this many.
CENTRE_SAMPLE = 256

# Below these, a sum of products or the length of the query's vector may have lost digits in 32-bit floats.
TINY_SUM, TINY_NORM = 1e-20, 1e-10
