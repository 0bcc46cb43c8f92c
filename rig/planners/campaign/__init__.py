"""A campaign: a survey and an excitation at each of several operating points."""
