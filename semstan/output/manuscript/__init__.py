"""Tables as journals print them, a methods paragraph, and the Word, LaTeX and Markdown files that hold them."""
