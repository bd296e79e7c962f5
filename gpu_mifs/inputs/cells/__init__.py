"""What cells of text hold: numbers, dates, times or categories. Files and frames share these rules."""
