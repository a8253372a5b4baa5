"""Import, splits and the packed format. The only code that turns a file into pixels."""
