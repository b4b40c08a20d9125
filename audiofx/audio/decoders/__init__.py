"""The decoders, each of which turns one family of files into blocks of samples."""
