"""Export models of modelling libraries, and load solutions into them."""
