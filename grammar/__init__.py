"""The Lark grammar of the model language."""
