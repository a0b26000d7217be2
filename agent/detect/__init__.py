"""Is it new? Samples and their classes in, misfits out."""
