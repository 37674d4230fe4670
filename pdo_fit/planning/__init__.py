"""The belief graph and backward induction: arrays in, arrays out."""
