"""`engine import` and `engine export`: files of records, as people save them."""
