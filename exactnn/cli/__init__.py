"""The command line: parse, call the library, print. The library is imported only once a command runs."""
