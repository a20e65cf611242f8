"""Writing a keyfile. Rows pass down this list:

building         A whole file, with its trailer; and the public KeyfileWriter.
sorter, sort     For rows in any order: an external sort, and the radix sort of each run.
rewrite          For rows that are in ranges or memtables already: copying or merging them without the GIL.
masking          Their deleted intervals, however many, as sorted masks.
cutting          Going on in another file when one is full.
writer           Encoding sorted rows as one range.
output, overlap  Buffered writing to the file, and writing and syncing on other threads.
"""
