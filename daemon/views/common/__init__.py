"""What the report and the dashboard share: numbers, markup, styles and the cost figure."""
