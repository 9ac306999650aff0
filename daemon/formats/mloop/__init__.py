"""M-LOOP's text syntax, config, replies and archives."""
