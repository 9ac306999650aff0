"""An analysis as HTML and figures."""
