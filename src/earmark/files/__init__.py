"""Reading the files that people write: YAML, JSON and CSV, as editors and spreadsheets really save them."""
