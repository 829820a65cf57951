"""Results tables: their columns, and how people spell the headers and the cells."""
