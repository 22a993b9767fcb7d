"""The programs that run Stan."""
