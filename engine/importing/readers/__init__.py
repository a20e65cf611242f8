"""Reading a file of any format as rows of named cells, in bounded memory.

source               Choosing the reader.
streams              The file's bytes, from a path or an object, expanded and within their limit; and its text.
delimited, quotes    CSV and TSV, and telling a stray quote from a cell of several lines.
workbook, archive    A sheet of an xlsx file, and a first look at the file's parts.
numberformats        The formats by which a sheet shows a number as a code.
tabular              What CSV and sheets share: finding the header, and naming the cells.
documents, features  JSON Lines and whole JSON documents, and a GeoJSON feature among their records.
events, wrappers     A document as the parser's events, and finding the key that holds its records.
parquet              Parquet and GeoParquet.
"""
