"""The Notebook and Lessons pages, and the button that adds any page to a notebook."""
