//! Tenon's encoder and its assembly and object writers.
