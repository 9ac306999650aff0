"""Tables of shots, read as people save them and written for spreadsheets."""
