"""Arranging a store's files by region, and merging them a step at a time. instance/upkeep.py decides when to ask.

reclaiming  Every step that it takes to free a store's dead bytes, or to erase a tenant's.
compactor   Choosing a step, claiming it, and setting aside the damage that it meets.
policy      Which steps are due, without reading a file.
bulky       Rewriting tables of large values less often.
folding     Writing a step's files, and putting them in the place of its inputs.
placing     Putting the files of a flush or a load on top of the regions, with an estimate of what they make dead.
claims      Telling other threads and processes what one is working on, without making them wait.
step        What a step is.
room        The disk's free space, the sizes that follow from it, and the reserve.
"""
