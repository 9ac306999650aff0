"""Other programs' files: CSV and M-LOOP's."""
