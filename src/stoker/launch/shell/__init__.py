"""`stoker shell`. The server's `holder` keeps the hardware, while the user's own `keeper` runs the program."""
