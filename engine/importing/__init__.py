"""Files of records, as people save them: `import_file`, `engine import` and `engine export`.

An import passes down this list. readers/ turns each format into rows, and writers/ writes the formats.

front, options, report  The public function, what the user has said about the file, and what the user is told.
importer                The steps in their order.
formats                 The formats, and the rows and traits that every reader gives.
spool, totals           Sorting the rows on disk, and leaving out a last one of totals.
evidence, digits        What each column's cells say on the way: of its type, and of what a number would lose.
inference, planning     Choosing each column's type from that, and which columns fill which.
locating, trials        Finding the position among them, by trying each likely source on the rows.
headings                What a column's name says.
fillers, conversion     Turning each row into a record: its position, and each other cell.
spellings, places       Numbers, dates and positions as people write them.
"""
