//! Which files of a folder are read, and what is said of the others.
