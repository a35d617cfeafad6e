"""The HTML page of `hiergraph report`."""
