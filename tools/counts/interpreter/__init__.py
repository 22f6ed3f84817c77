"""Follows some workgroups of a dispatch through its SPIR-V, to see its loops and its addresses.

It computes only the integers on which a branch or an address depends. Every float counts as zero.
"""
