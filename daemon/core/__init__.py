"""What every layer shares: records, messages between processes, errors and platform calls."""
