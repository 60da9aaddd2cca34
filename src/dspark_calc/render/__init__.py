"""The blocks that a view is made of, number formats, and the renderers for the page, the terminal and Markdown."""
