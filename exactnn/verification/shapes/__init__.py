"""Claims about the shape of a whole function: convexity and injectivity."""
