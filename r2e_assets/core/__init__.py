"""What every other layer uses: records, errors, safe files and data paths."""
