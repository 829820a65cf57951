"""How a page chooses and loads its runs: from the library, uploads or the command line."""
