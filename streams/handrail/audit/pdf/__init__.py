"""The PDF report. Only this package needs the extra `pdf`."""
