"""The process that holds the optimiser. All that it knows comes from the journal."""
