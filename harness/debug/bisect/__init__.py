"""Find the two neighbouring releases between which a case changed."""
