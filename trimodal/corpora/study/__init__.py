"""A study as its owners keep it, in folders and a spreadsheet, from which `init` makes a manifest."""
